// govmomi's simulator as a vCenter 7 whose hosts have GPUs. Its arguments are a folder, an address, a user and a file
// to post the running guests in. The folder has hosts.json, password and vcenter.pem.
package main

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

var (
	folder, guestsFile string
	oneAtATime         sync.Mutex
)

// The simulator insists on its own type for a VM, so these calls are sent to a second object beside it.
var diverted = map[string]bool{
	"CloneVM_Task": true, "ReconfigVM_Task": true, "UpgradeVM_Task": true, "PowerOnVM_Task": true, "Destroy_Task": true,
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func isWrite(method string) bool {
	changesPower := method == "ShutdownGuest"
	isTask := strings.HasSuffix(method, "_Task")
	return isTask || changesPower || method == "SetField" || method == "AddCustomFieldDef"
}

func serve(service *simulator.Service) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		plugInCards()
		if method, err := simulator.UnmarshalBody(types.TypeFunc(), body); err == nil {
			if isWrite(method.Name) {
				fmt.Println("write", method.Name, method.This.Value)
				defer publish()
			}
			if vm, ok := simulator.Map.Get(method.This).(*simulator.VirtualMachine); ok && diverted[method.Name] {
				simulator.Map.Put(&strictVM{vm})
				body = bytes.Replace(body, []byte(`type="VirtualMachine"`), []byte(`type="StrictVM"`), 1)
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		service.ServeMux.ServeHTTP(w, r)
	}
}

func main() {
	address, user := os.Args[2], os.Args[3]
	folder, guestsFile = os.Args[1], os.Args[4]
	password, err := os.ReadFile(filepath.Join(folder, "password"))
	must(err)
	identity := filepath.Join(folder, "vcenter.pem")
	certificate, err := tls.LoadX509KeyPair(identity, identity)
	must(err)

	model := simulator.VPX()
	model.ServiceContent.About.ApiVersion, model.ServiceContent.About.Version = "7.0.1.0", "7.0.1"
	model.Host, model.ClusterHost, model.Machine = 0, len(readHosts()), 0
	must(model.Create())
	furnishHosts()
	publish()

	// Only this call registers the handlers. Its own listener is not used.
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0", User: url.UserPassword(user, string(password))}
	model.Service.RegisterEndpoints = true
	model.Service.NewServer().Close()

	listener, err := tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{certificate}})
	must(err)
	fmt.Println("listening")
	must(http.Serve(listener, serve(model.Service)))
}
