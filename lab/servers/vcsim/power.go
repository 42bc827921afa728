// What ESXi asks of a VM with passthrough devices before it starts it.
package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

var reservedMAC = regexp.MustCompile(`^(00:0c:29|00:50:56:[4-9a-f])`)

func backingsOf(vm *simulator.VirtualMachine) (backings []types.BaseVirtualDeviceBackingInfo) {
	for _, device := range devicesOf(vm).SelectByType((*types.VirtualPCIPassthrough)(nil)) {
		backings = append(backings, device.GetVirtualDevice().Backing)
	}
	return backings
}

func cardsOf(vm *simulator.VirtualMachine) (cards []function) {
	for _, backing := range backingsOf(vm) {
		for _, f := range hosts[*vm.Runtime.Host].Functions {
			fixed, _ := backing.(*types.VirtualPCIPassthroughDeviceBackingInfo)
			dynamic, _ := backing.(*types.VirtualPCIPassthroughDynamicBackingInfo)
			if (fixed != nil && fixed.Id == f.Address) || (dynamic != nil && dynamic.AssignedId == f.Address) {
				cards = append(cards, f)
			}
		}
	}
	return cards
}

func nicsOf(vm *simulator.VirtualMachine) (nics []*types.VirtualEthernetCard) {
	for _, device := range devicesOf(vm).SelectByType((*types.VirtualEthernetCard)(nil)) {
		nics = append(nics, device.(types.BaseVirtualEthernetCard).GetVirtualEthernetCard())
	}
	return nics
}

func fits(backing types.BaseVirtualDeviceBackingInfo, f function, h host) bool {
	switch b := backing.(type) {
	case *types.VirtualPCIPassthroughDeviceBackingInfo:
		sameChip := b.VendorId == short(f.IDs.Vendor) && short(b.DeviceId) == short(f.IDs.Device)
		return b.Id == f.Address && b.SystemId == h.systemID() && sameChip
	case *types.VirtualPCIPassthroughDynamicBackingInfo:
		for _, allowed := range b.AllowedDevice {
			if fmt.Sprintf("%04x:%04x", allowed.VendorId, allowed.DeviceId) == f.IDs.Vendor+":"+f.IDs.Device {
				return true
			}
		}
	}
	return false
}

// Only running VMs keep a card from a dynamic device, which gets the first that is left.
func assignCards(vm *simulator.VirtualMachine) error {
	h, taken := hosts[*vm.Runtime.Host], map[string]bool{}
	for _, other := range allVMs() {
		for _, f := range cardsOf(other) {
			taken[f.Address] = taken[f.Address] || (isOn(other) && *other.Runtime.Host == *vm.Runtime.Host)
		}
	}
next:
	for i, backing := range backingsOf(vm) {
		for _, f := range h.Functions {
			if f.Active && !taken[f.Address] && fits(backing, f, h) {
				if dynamic, ok := backing.(*types.VirtualPCIPassthroughDynamicBackingInfo); ok {
					dynamic.AssignedId = f.Address
				}
				taken[f.Address] = true
				continue next
			}
		}
		return fmt.Errorf("The device of pciPassthru%d is not available for passthrough, or is already in use.", i)
	}
	return nil
}

// Beside its large BAR a card has small ones, so a window of just that size is too small.
func checkWindow(vm *simulator.VirtualMachine) error {
	settings, neededMiB, windowMiB := settingsOf(vm), int64(0), int64(3584)
	for _, f := range cardsOf(vm) {
		neededMiB += f.BarMiB + 48
	}
	if vm.Config.Firmware == "efi" && strings.EqualFold(settings["pciPassthru.use64bitMMIO"], "true") {
		windowMiB = 32 << 10
		if size, err := strconv.ParseInt(settings["pciPassthru.64bitMMIOSizeGB"], 10, 64); err == nil && size&(size-1) == 0 {
			windowMiB = size << 10
		}
	}
	if neededMiB > windowMiB {
		return fmt.Errorf("Module 'DevicePowerOn' power on failed.")
	}
	return nil
}

func checkMemory(vm *simulator.VirtualMachine) error {
	if len(backingsOf(vm)) > 0 && !isTrue(vm.Config.MemoryReservationLockedToMax) {
		return fmt.Errorf("Invalid memory setting: memory reservation (sched.mem.min) should be equal to memsize.")
	}
	reservedMiB := int64(0)
	for _, other := range allVMs() {
		runsHere := other == vm || (isOn(other) && *other.Runtime.Host == *vm.Runtime.Host)
		if runsHere && isTrue(other.Config.MemoryReservationLockedToMax) {
			reservedMiB += int64(other.Config.Hardware.MemoryMB)
		}
	}
	if reservedMiB >= hosts[*vm.Runtime.Host].MemoryGiB<<10 {
		return fmt.Errorf("The host does not have sufficient memory resources to satisfy the reservation.")
	}
	return nil
}

func admit(vm *simulator.VirtualMachine) error {
	if vm.Config.Template || isOn(vm) || hosts[*vm.Runtime.Host].Maintenance {
		return fmt.Errorf("The operation is not allowed in the current state.")
	}
	if hardware := vm.Config.Hardware; hardware.NumCPU%hardware.NumCoresPerSocket != 0 {
		return fmt.Errorf("The number of virtual CPUs is not a multiple of the number of cores per socket.")
	}
	for _, nic := range nicsOf(vm) {
		if strings.EqualFold(nic.AddressType, "manual") && reservedMAC.MatchString(nic.MacAddress) {
			return fmt.Errorf("%s is not an allowed static Ethernet address. It conflicts with VMware reserved MACs.", nic.MacAddress)
		}
	}
	for _, check := range []func(*simulator.VirtualMachine) error{assignCards, checkWindow, checkMemory} {
		if err := check(vm); err != nil {
			return err
		}
	}
	// The first start leaves its traces in the VM's settings, and VMware Tools report the host name.
	settings := settingsOf(vm)
	settings["monitor.phys_bits_used"], settings["softPowerOff"] = "45", "FALSE"
	store(vm, settings)
	vm.Guest.HostName = settings["guestinfo.hostname"]
	return nil
}
