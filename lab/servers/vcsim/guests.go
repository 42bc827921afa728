// Tells the rest of the lab about the VMs: all of them in vms.json, and those that can become a node as guests.
package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

type entry = map[string]interface{}

func writeWhole(file string, content []entry) {
	text, err := json.Marshal(content)
	must(err)
	must(os.WriteFile(file+".part", text, 0o600))
	must(os.Rename(file+".part", file))
}

// Ignition takes the data as it is, unless the second key names an encoding.
func ignitionOf(settings map[string]string) string {
	data := settings["guestinfo.ignition.config.data"]
	if encoding := settings["guestinfo.ignition.config.data.encoding"]; encoding != "base64" && encoding != "b64" {
		return data
	}
	decoded, _ := base64.StdEncoding.DecodeString(data)
	return string(decoded)
}

// Under Secure Boot the GPU driver would not load, which the lab shows as a machine that never joins.
func guestOf(vm *simulator.VirtualMachine) entry {
	nics, disks := nicsOf(vm), diskFiles(vm)
	firmwareFits := vm.Config.Firmware == "efi" && !isTrue(vm.Config.BootOptions.EfiSecureBootEnabled)
	if !isOn(vm) || !firmwareFits || len(disks) == 0 || len(nics) == 0 || !nics[0].Connectable.StartConnected {
		return nil
	}
	devices, slots := []pciIDs{}, []entry{}
	for i, f := range cardsOf(vm) {
		devices = append(devices, f.IDs)
		if f.BarMiB > 0 {
			card := hosts[*vm.Runtime.Host].Name + "/" + f.Address
			slots = append(slots, entry{"address": fmt.Sprintf("0000:02:%02x.0", i+1), "card": card})
		}
	}
	return entry{
		"name": vm.Name, "mac": nics[0].MacAddress, "ignition": ignitionOf(settingsOf(vm)), "devices": devices,
		"disk": disks[0], "run": fmt.Sprint(vm.Summary.Runtime.BootTime), "slots": slots,
	}
}

func publish() {
	vms, guests := []entry{}, []entry{}
	for _, vm := range allVMs() {
		for _, backing := range backingsOf(vm) {
			if dynamic, ok := backing.(*types.VirtualPCIPassthroughDynamicBackingInfo); ok && !isOn(vm) {
				dynamic.AssignedId = ""
			}
		}
		cards, macs := []string{}, []string{}
		for _, f := range cardsOf(vm) {
			cards = append(cards, f.Address)
		}
		for _, nic := range nicsOf(vm) {
			macs = append(macs, nic.MacAddress)
		}
		vms = append(vms, entry{
			"name": vm.Name, "id": vm.Self.Value, "uuid": vm.Config.Uuid, "running": isOn(vm), "devices": cards,
			"host": hosts[*vm.Runtime.Host].Name, "host_name": vm.Guest.HostName, "disks": diskFiles(vm), "macs": macs,
			"settings": settingsOf(vm), "cpus": vm.Config.Hardware.NumCPU, "memory_mib": vm.Config.Hardware.MemoryMB,
		})
		if guest := guestOf(vm); guest != nil {
			guests = append(guests, guest)
		}
	}
	writeWhole(filepath.Join(folder, "vms.json"), vms)
	writeWhole(guestsFile, guests)
}
