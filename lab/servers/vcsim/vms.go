// What vCenter does with a VM and the simulator does not. While the file hold-clones exists, a clone's task keeps
// running, also after its client has gone.
package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/simulator/esx"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vim25/xml"
)

type strictVM struct{ vm *simulator.VirtualMachine }

func (s *strictVM) Reference() types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: "StrictVM", Value: s.vm.Self.Value}
}

func allVMs() (vms []*simulator.VirtualMachine) {
	for _, entity := range simulator.Map.All("VirtualMachine") {
		vms = append(vms, entity.(*simulator.VirtualMachine))
	}
	return vms
}

func isOn(vm *simulator.VirtualMachine) bool { return vm.Runtime.PowerState == "poweredOn" }

func isTrue(flag *bool) bool { return flag != nil && *flag }

func devicesOf(vm *simulator.VirtualMachine) object.VirtualDeviceList {
	return vm.Config.Hardware.Device
}

func settingsOf(vm *simulator.VirtualMachine) map[string]string {
	settings := map[string]string{}
	for _, option := range vm.Config.ExtraConfig {
		if value := option.GetOptionValue(); value.Value != nil {
			settings[value.Key] = fmt.Sprint(value.Value)
		} else {
			delete(settings, value.Key)
		}
	}
	return settings
}

// A key has one value, and an empty one removes it.
func store(vm *simulator.VirtualMachine, settings map[string]string) {
	vm.Config.ExtraConfig = nil
	for key, value := range settings {
		if value != "" {
			vm.Config.ExtraConfig = append(vm.Config.ExtraConfig, &types.OptionValue{Key: key, Value: value})
		}
	}
}

func localFile(name string) string {
	var path object.DatastorePath
	path.FromString(name)
	datastore := simulator.Map.Any("Datastore").(*simulator.Datastore)
	return filepath.Join(datastore.Info.GetDatastoreInfo().Url, path.Path)
}

func diskFiles(vm *simulator.VirtualMachine) (files []string) {
	for _, disk := range devicesOf(vm).SelectByType((*types.VirtualDisk)(nil)) {
		backing := disk.GetVirtualDevice().Backing.(*types.VirtualDiskFlatVer2BackingInfo)
		files = append(files, localFile(backing.FileName))
	}
	return files
}

func newTask(vm *simulator.VirtualMachine, name string, work func() (types.AnyType, error)) *simulator.Task {
	task := simulator.CreateTask(vm, name, func(*simulator.Task) (types.AnyType, types.BaseMethodFault) {
		result, err := work()
		if err != nil {
			fault := &types.GenericVmConfigFault{Reason: err.Error()}
			fault.FaultMessage = []types.LocalizableMessage{{Key: "msg.lab", Message: err.Error()}}
			return nil, fault
		}
		return result, nil
	})
	vm.RecentTask = append(vm.RecentTask, task.Self)
	return task
}

func outcome(task types.ManagedObjectReference) (types.AnyType, error) {
	info := simulator.Map.Get(task).(*simulator.Task).Info
	if info.Error != nil {
		return nil, fmt.Errorf("%s", info.Error.LocalizedMessage)
	}
	return info.Result, nil
}

func checkName(name string, parent types.ManagedObjectReference) error {
	for _, other := range allVMs() {
		if other.Name == name && *other.Parent == parent {
			return fmt.Errorf("The name '%s' already exists.", name)
		}
	}
	return nil
}

func checkDevice(vm *simulator.VirtualMachine, change *types.VirtualDeviceConfigSpec) error {
	if _, ok := change.Device.(*types.VirtualPCIPassthrough); ok && isOn(vm) {
		return fmt.Errorf("The attempted operation cannot be performed in the current state (Powered on).")
	}
	device := change.Device.GetVirtualDevice()
	if _, ok := device.Backing.(*types.VirtualPCIPassthroughDynamicBackingInfo); ok && vm.Config.Version < "vmx-17" {
		return fmt.Errorf("The device or operation is not supported for the virtual machine version %s.", vm.Config.Version)
	}
	if backing, ok := device.Backing.(*types.VirtualEthernetCardDistributedVirtualPortBackingInfo); ok && change.Operation != "remove" {
		for _, other := range allVMs() {
			for _, nic := range nicsOf(other) {
				theirs, ok := nic.Backing.(*types.VirtualEthernetCardDistributedVirtualPortBackingInfo)
				if ok && other != vm && backing.Port.PortKey != "" && theirs.Port.PortKey == backing.Port.PortKey {
					return fmt.Errorf("The resource '%s' is in use.", backing.Port.PortKey)
				}
			}
		}
	}
	if disk, ok := change.Device.(*types.VirtualDisk); ok && change.Operation == "edit" {
		if old, ok := devicesOf(vm).FindByKey(device.Key).(*types.VirtualDisk); ok && old.CapacityInKB > disk.CapacityInKB {
			return fmt.Errorf("Invalid operation for device: a disk cannot shrink.")
		}
	}
	return nil
}

func reconfigure(ctx *simulator.Context, vm *simulator.VirtualMachine, spec types.VirtualMachineConfigSpec) error {
	if isOn(vm) && (spec.Firmware != "" || spec.NumCPUs != 0 || spec.MemoryMB != 0) {
		return fmt.Errorf("The attempted operation cannot be performed in the current state (Powered on).")
	}
	if spec.MemoryMB%4 != 0 {
		return fmt.Errorf("A specified parameter was not correct: configSpec.memoryMB")
	}
	if err := checkName(spec.Name, *vm.Parent); err != nil && spec.Name != vm.Name {
		return err
	}
	for _, change := range spec.DeviceChange {
		if err := checkDevice(vm, change.GetVirtualDeviceConfigSpec()); err != nil {
			return err
		}
	}
	body := vm.ReconfigVMTask(ctx, &types.ReconfigVM_Task{This: vm.Self, Spec: spec}).(*methods.ReconfigVM_TaskBody)
	store(vm, settingsOf(vm))
	_, err := outcome(body.Res.Returnval)
	return err
}

func (s *strictVM) ReconfigVMTask(ctx *simulator.Context, req *types.ReconfigVM_Task) soap.HasFault {
	task := newTask(s.vm, "reconfigure", func() (types.AnyType, error) { return nil, reconfigure(ctx, s.vm, req.Spec) })
	return &methods.ReconfigVM_TaskBody{Res: &types.ReconfigVM_TaskResponse{Returnval: task.Run()}}
}

func copyOf(config *types.VirtualMachineConfigInfo) (copied types.VirtualMachineConfigInfo) {
	text, err := xml.Marshal(config)
	must(err)
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.TypeFunc = types.TypeFunc()
	must(decoder.Decode(&copied))
	return copied
}

// The simulator's own clone ignores the host and most of the spec, and shares its devices with the template.
func clone(ctx *simulator.Context, source *simulator.VirtualMachine, req *types.CloneVM_Task) (types.AnyType, error) {
	place, config := req.Spec.Location, copyOf(source.Config)
	if place.Pool == nil || place.Datastore == nil {
		return nil, fmt.Errorf("A specified parameter was not correct: spec.location")
	}
	if err := checkName(req.Name, req.Folder); err != nil {
		return nil, err
	}
	datastore := simulator.Map.Get(*place.Datastore).(*simulator.Datastore)
	spec := types.VirtualMachineConfigSpec{
		Name: req.Name, GuestId: config.GuestId, Version: config.Version, Annotation: config.Annotation,
		Firmware: config.Firmware, BootOptions: config.BootOptions, ExtraConfig: config.ExtraConfig,
		NumCPUs: config.Hardware.NumCPU, NumCoresPerSocket: config.Hardware.NumCoresPerSocket,
		MemoryMB: int64(config.Hardware.MemoryMB),
		Files:    &types.VirtualMachineFileInfo{VmPathName: "[" + datastore.Name + "]"},
	}
	for _, device := range config.Hardware.Device {
		change := &types.VirtualDeviceConfigSpec{Operation: "add", Device: device}
		switch own := device.(type) {
		case *types.VirtualDisk:
			change.FileOperation, own.Backing.(*types.VirtualDiskFlatVer2BackingInfo).FileName = "create", ""
		case types.BaseVirtualEthernetCard:
			own.GetVirtualEthernetCard().MacAddress = ""
			if backing, ok := device.GetVirtualDevice().Backing.(*types.VirtualEthernetCardDistributedVirtualPortBackingInfo); ok {
				backing.Port.PortKey = ""
			}
		}
		if object.VirtualDeviceList(esx.VirtualDevice).FindByKey(device.GetVirtualDevice().Key) == nil {
			spec.DeviceChange = append(spec.DeviceChange, change)
		}
	}
	create := &types.CreateVM_Task{This: req.Folder, Config: spec, Pool: *place.Pool, Host: place.Host}
	body := simulator.Map.Get(req.Folder).(*simulator.Folder).CreateVMTask(ctx, create).(*methods.CreateVM_TaskBody)
	made, err := outcome(body.Res.Returnval)
	if err == nil && req.Spec.Config != nil {
		vm := simulator.Map.Get(made.(types.ManagedObjectReference)).(*simulator.VirtualMachine)
		err = reconfigure(ctx, vm, *req.Spec.Config)
	}
	return made, err
}

func clonesAreHeld() bool {
	_, err := os.Stat(filepath.Join(folder, "hold-clones"))
	return err == nil
}

func (s *strictVM) CloneVMTask(ctx *simulator.Context, req *types.CloneVM_Task) soap.HasFault {
	task := newTask(s.vm, "clone", func() (types.AnyType, error) { return clone(ctx, s.vm, req) })
	if clonesAreHeld() {
		task.Info.State = "running"
		go func() {
			for clonesAreHeld() {
				time.Sleep(50 * time.Millisecond)
			}
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			task.Run()
			publish()
		}()
	} else {
		task.Run()
	}
	return &methods.CloneVM_TaskBody{Res: &types.CloneVM_TaskResponse{Returnval: task.Self}}
}

func (s *strictVM) UpgradeVMTask(req *types.UpgradeVM_Task) soap.HasFault {
	task := newTask(s.vm, "upgradeVirtualHardware", func() (types.AnyType, error) {
		if isOn(s.vm) || req.Version <= s.vm.Config.Version {
			return nil, fmt.Errorf("The virtual machine is powered on, or its compatibility is already up-to-date.")
		}
		s.vm.Config.Version = req.Version
		return nil, nil
	})
	return &methods.UpgradeVM_TaskBody{Res: &types.UpgradeVM_TaskResponse{Returnval: task.Run()}}
}

func (s *strictVM) PowerOnVMTask(ctx *simulator.Context, req *types.PowerOnVM_Task) soap.HasFault {
	task := newTask(s.vm, "powerOn", func() (types.AnyType, error) {
		if err := admit(s.vm); err != nil {
			return nil, err
		}
		return outcome(s.vm.PowerOnVMTask(ctx, req).(*methods.PowerOnVM_TaskBody).Res.Returnval)
	})
	return &methods.PowerOnVM_TaskBody{Res: &types.PowerOnVM_TaskResponse{Returnval: task.Run()}}
}

// Every attached disk goes with the VM, wherever it is stored.
func (s *strictVM) DestroyTask(ctx *simulator.Context, req *types.Destroy_Task) soap.HasFault {
	task := newTask(s.vm, "destroy", func() (types.AnyType, error) {
		if isOn(s.vm) {
			return nil, fmt.Errorf("The attempted operation cannot be performed in the current state (Powered on).")
		}
		for _, file := range diskFiles(s.vm) {
			os.Remove(file)
			os.Remove(strings.TrimSuffix(file, ".vmdk") + "-flat.vmdk")
		}
		req.This = s.vm.Self
		return outcome(s.vm.DestroyTask(ctx, req).(*methods.Destroy_TaskBody).Res.Returnval)
	})
	return &methods.Destroy_TaskBody{Res: &types.Destroy_TaskResponse{Returnval: task.Run()}}
}
