//go:build all && linux

package nattest

import (
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
)

var namespaces atomic.Int64

// host is a network namespace. Its interface is eth0, and a router's other is br0.
type host struct {
	t         *testing.T
	netns, ip string
	// prefix begins the addresses on br0, of which plugged have been given out.
	prefix  string
	plugged int
	// hosts, if it is set, is the file that the host's processes see as /etc/hosts.
	hosts string
}

func newHost(t *testing.T) *host {
	h := &host{t: t, netns: fmt.Sprint("wilco", namespaces.Add(1))}
	h.must(exec.Command("ip", "netns", "add", h.netns))
	t.Cleanup(func() { h.must(exec.Command("ip", "netns", "del", h.netns)) })
	h.sh("ip link set lo up")
	return h
}

func (h *host) must(cmd *exec.Cmd) {
	h.t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		h.t.Fatalf("%v: %v: %s", cmd, err, out)
	}
}

func (h *host) command(argv ...string) *exec.Cmd {
	if h.hosts != "" { // ip gives each command mounts of its own
		argv = append([]string{"sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, h.hosts}, argv...)
	}
	return exec.Command("ip", append([]string{"netns", "exec", h.netns}, argv...)...)
}

func (h *host) sh(format string, args ...any) {
	h.t.Helper()
	h.must(h.command("sh", "-ec", fmt.Sprintf(format, args...)))
}

func (h *host) nft(rules string) {
	h.t.Helper()
	cmd := h.command("nft", "-f", "-")
	cmd.Stdin = strings.NewReader(rules)
	h.must(cmd)
}

// newInternet starts a parallel test with a public network of its own.
func newInternet(t *testing.T) *host {
	t.Parallel()
	h := newHost(t)
	h.bridge("198.51.100.")
	return h
}

func (h *host) bridge(prefix string) {
	h.prefix, h.plugged = prefix, 1
	h.sh("ip link add br0 type bridge mcast_snooping 0; ip link set br0 up")
}

func (h *host) nextIP() string {
	h.plugged++
	return fmt.Sprint(h.prefix, h.plugged)
}

// plug returns a new host on h's bridge.
func (h *host) plug() *host {
	guest := newHost(h.t)
	guest.ip = h.nextIP()
	h.sh("ip link add name %s type veth peer name eth0 netns %[1]s; ip link set %[1]s master br0 up", guest.netns)
	guest.sh("ip addr add %s/24 dev eth0; ip link set eth0 up", guest.ip)
	return guest
}

// moveTo gives h another address on its network, and takes away the old one.
func (h *host) moveTo(ip string) {
	h.ip = ip
	h.sh("ip -4 addr flush dev eth0; ip addr add %s/24 dev eth0", ip)
}

// The ways in which a router maps ports.
const (
	punchable   = "masquerade"              // it keeps the port, whatever the destination
	unpunchable = "masquerade fully-random" // each destination sees another
)

// home is a host behind a router of its own, which lets in only replies.
type home struct {
	*host
	router *host
}

func (h *host) home(mapping string) home {
	router := h.plug()
	router.bridge(fmt.Sprintf("192.168.%d.", h.plugged))
	router.sh("ip addr add %s1/24 dev br0; echo 1 > /proc/sys/net/ipv4/ip_forward", router.prefix)
	router.nft(`table ip router {
		chain out { type nat hook postrouting priority srcnat; oifname "eth0" ` + mapping + `; }
		chain in { type filter hook input priority filter; iifname "eth0" drop; }
		chain through { type filter hook forward priority filter; iifname "eth0" ct state new drop; }
	}`)
	inside := home{router.plug(), router}
	inside.route()
	return inside
}

func (h home) route() { h.sh("ip route add default via %s1", h.router.prefix) }

// moveAll gives homes and their routers new addresses. No packet passes meanwhile.
func (h *host) moveAll(homes ...home) {
	h.sh("ip link set br0 down")
	for _, home := range homes {
		home.moveTo(home.router.nextIP())
		home.route()
		// The router moves last, which clears its mappings. One left from the host's
		// old address would keep the port, and then the router could not be punched.
		home.router.moveTo(h.nextIP())
	}
	h.sh("ip link set br0 up")
}

func (h *host) dropUDP() {
	h.nft(`table inet firewall { chain in { type filter hook input priority filter; meta l4proto udp drop; }; }`)
}
