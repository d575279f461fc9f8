package nodetest

import "github.com/wilco-p2p/wilco/transport/sim"

// BlockUDP drops every UDP packet from now on, as some firewalls do, and lets nodes
// fall back to TCP. Until then the network carries only QUIC.
func (net *Network) BlockUDP() { net.packets.Carry(sim.TCP) }
