// The hosts' PCI devices and their passthrough states. hosts.json is read before each request, so tests may change it.
package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"sort"
	"strconv"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

type pciIDs struct {
	Vendor    string `json:"vendor"`
	Device    string `json:"device"`
	Class     string `json:"pci_class"`
	Subsystem string `json:"subsystem"`
}

type function struct {
	Address         string
	IDs             pciIDs
	BarMiB          int64
	Enabled, Active bool
}

type host struct {
	Name        string
	MemoryGiB   int64
	Maintenance bool
	Functions   []function
}

var hosts = map[types.ManagedObjectReference]host{}

func readHosts() (read []host) {
	text, err := os.ReadFile(filepath.Join(folder, "hosts.json"))
	must(err)
	must(json.Unmarshal(text, &read))
	return read
}

// The API has 16-bit signed numbers for ids, so Intel's 8086 is negative.
func short(hex string) int16 {
	number, _ := strconv.ParseUint(hex, 16, 16)
	return int16(number)
}

func (f function) pciDevice() types.HostPciDevice {
	return types.HostPciDevice{
		Id: f.Address, ClassId: short(f.IDs.Class), VendorId: short(f.IDs.Vendor), DeviceId: short(f.IDs.Device),
		SubDeviceId: short(f.IDs.Subsystem), VendorName: f.IDs.Vendor, DeviceName: f.IDs.Device,
	}
}

func (h host) systemID() string { return "system-of-" + h.Name }

func hostSystems() (systems []*simulator.HostSystem) {
	for _, entity := range simulator.Map.All("HostSystem") {
		systems = append(systems, entity.(*simulator.HostSystem))
	}
	sort.Slice(systems, func(i, j int) bool { return systems[i].Self.Value < systems[j].Self.Value })
	return systems
}

func plugInCards() {
	systems := hostSystems()
	for i, h := range readHosts() {
		// The simulator's hosts share these structures.
		system, hardware, config := systems[i], *systems[i].Hardware, *systems[i].Config
		hardware.PciDevice, config.PciPassthruInfo = nil, nil
		hardware.MemorySize, hardware.CpuInfo.NumCpuThreads = h.MemoryGiB<<30, 128
		for _, f := range h.Functions {
			hardware.PciDevice = append(hardware.PciDevice, f.pciDevice())
			config.PciPassthruInfo = append(config.PciPassthruInfo, &types.HostPciPassthruInfo{
				Id: f.Address, DependentDevice: f.Address, PassthruCapable: f.IDs.Class != "0604",
				PassthruEnabled: f.Enabled, PassthruActive: f.Active,
			})
		}
		system.Name, system.Hardware, system.Config = h.Name, &hardware, &config
		system.Runtime.InMaintenanceMode = h.Maintenance
		hosts[system.Self] = h
		// The simulator leaves a VM that has moved in its old host's list.
		system.Vm = nil
		for _, vm := range allVMs() {
			if *vm.Runtime.Host == system.Self {
				system.Vm = append(system.Vm, vm.Self)
			}
		}
	}
}

type browser struct{ *simulator.EnvironmentBrowser }

func (b *browser) QueryConfigTarget(ctx *simulator.Context, req *types.QueryConfigTarget) soap.HasFault {
	body := b.EnvironmentBrowser.QueryConfigTarget(ctx, req).(*methods.QueryConfigTargetBody)
	if req.Host == nil {
		return body
	}
	target, h := body.Res.Returnval, hosts[*req.Host]
	for _, f := range h.Functions {
		if f.Active {
			info := &types.VirtualMachinePciPassthroughInfo{PciDevice: f.pciDevice(), SystemId: h.systemID()}
			info.Name = f.Address
			target.PciPassthrough = append(target.PciPassthrough, info)
		}
	}
	return body
}

func furnishHosts() {
	plugInCards()
	cluster := simulator.Map.Any("ClusterComputeResource").(*simulator.ClusterComputeResource)
	simulator.Map.Put(&browser{simulator.Map.Get(*cluster.EnvironmentBrowser).(*simulator.EnvironmentBrowser)})
}
