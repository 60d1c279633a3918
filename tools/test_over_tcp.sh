#!/usr/bin/env bash
# Runs tests of the feature `mpi` on 3 processes, each in a network namespace of its own, so that
# every message crosses a bridge by TCP. It needs root and iproute2. The arguments name the tests.
set -euo pipefail
cd "$(dirname "$0")/.."

# All the links are made inside a new namespace, and go with it.
if [ -z "${INDICIAL_TEST_BINARY:-}" ]; then
    INDICIAL_TEST_BINARY=$(cargo test -p indicial-tests --features mpi --test mpi --no-run 2>&1 |
        sed -n 's/.*Executable.*(\(.*\))/\1/p')
    export INDICIAL_TEST_BINARY
fi
if [ -z "${INDICIAL_ISOLATED:-}" ]; then
    INDICIAL_ISOLATED=1 exec unshare --net --mount "$0" "$@"
fi
mkdir -p /run/netns && mount -t tmpfs namespaces /run/netns
network=10.77.0
ip link set lo up
ip link add hub type bridge && ip address add $network.254/24 dev hub && ip link set hub up
for n in 0 1 2; do
    ip netns add host$n
    ip link add port$n type veth peer name wire netns host$n
    ip link set port$n master hub up
    ip -n host$n address add $network.$((n + 1))/24 dev wire
    ip -n host$n link set wire up && ip -n host$n link set lo up
done

# `mpirun` stays outside, so the processes must reach it over the bridge too.
export PMIX_MCA_ptl_tcp_remote_connections=1 PMIX_MCA_ptl_tcp_if_include=$network.0/24
export INDICIAL_UNDER_MPIRUN=1 RAYON_NUM_THREADS=1
[ $# -gt 0 ] || set -- a_window_sends a_step_sends a_data_error parts_may_be small_programs
for test in "$@"; do
    timeout 300 mpirun -n 3 --allow-run-as-root --oversubscribe --bind-to none \
        --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include $network.0/24 --mca mpi_yield_when_idle 1 \
        sh -c 'exec ip netns exec "host$OMPI_COMM_WORLD_RANK" "$@"' - "$INDICIAL_TEST_BINARY" "$test" |
        grep -F '1 passed'
done
echo "bytes that each process sent:" $(for n in 0 1 2; do ip netns exec host$n cat /sys/class/net/wire/statistics/tx_bytes; done)
