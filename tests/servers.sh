#!/usr/bin/env bash
# Start or stop PostgreSQL and an S3-compatible server (SeaweedFS) on 127.0.0.1, for the tests.
#
#   eval "$(tests/servers.sh start DIRECTORY)"    prints the variables that the tests read
#   tests/servers.sh stop DIRECTORY
#
# DIRECTORY is an empty temporary directory. micromamba installs the servers into it, or into
# LINKMINE_SERVER_PREFIX if that is set, where a later start finds them.
set -euo pipefail
action=$1
directory=$(realpath "$2")
prefix=${LINKMINE_SERVER_PREFIX:-$directory/programs}
password=dummy-password
cd "$directory"

# PostgreSQL does not run as root.
run_unprivileged() {
    if [ "$(id -u)" = 0 ]; then
        setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
    else
        "$@"
    fi
}

find_free_ports() {
    python3 -c '
import socket, sys
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(one.getsockname()[1] for one in sockets))' "$1"
}

start_postgres() {
    mkdir postgres
    echo "$password" > password
    if [ "$(id -u)" = 0 ]; then
        chmod a+x .
        chown nobody postgres password
    fi
    run_unprivileged "$prefix/bin/initdb" --pgdata=postgres --username=linkmine --pwfile=password \
        --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync
    run_unprivileged "$prefix/bin/pg_ctl" start --wait --pgdata=postgres --log=postgres/log \
        --options="-h 127.0.0.1 -p $1 -c unix_socket_directories= -c fsync=off"
}

start_s3() {
    mkdir s3
    cat > s3.json <<JSON
{"identities": [{"name": "linkmine", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "linkmine", "secretKey": "$password"}]}]}
JSON
    "$prefix/bin/weed" -logtostderr server -dir=s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 \
        -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=64 -volume.max=64 \
        -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.port="$1" -s3.port.grpc="$2" \
        -master.port="$3" -master.port.grpc="$4" -volume.port="$5" -volume.port.grpc="$6" \
        -filer.port="$7" -filer.port.grpc="$8" \
        -filer.localSocket="$directory/filer.sock" -s3.localSocket="$directory/s3.sock" \
        > s3.log 2>&1 < /dev/null &
    echo $! > s3.pid
}

wait_for_s3() {
    for _ in $(seq 300); do
        if (: < "/dev/tcp/127.0.0.1/$1") 2> /dev/null; then return; fi
        sleep 0.2
    done
    tail s3.log
    return 1
}

case $action in
start)
    {
        if [ ! -x "$prefix/bin/weed" ]; then
            micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge postgresql seaweedfs
        fi
        read -ra ports <<< "$(find_free_ports 9)"
        start_s3 "${ports[@]:1}"
        start_postgres "${ports[0]}"
        wait_for_s3 "${ports[1]}"
    } >&2
    echo "export LINKMINE_TEST_POSTGRES_URL=postgresql://linkmine:$password@127.0.0.1:${ports[0]}/postgres"
    echo "export LINKMINE_TEST_S3_URL=http://linkmine:$password@127.0.0.1:${ports[1]}"
    echo "export AWS_EC2_METADATA_DISABLED=true"
    ;;
stop)
    # The data is temporary, so neither server needs a clean shutdown.
    if [ -f s3.pid ]; then kill -KILL "$(cat s3.pid)" || true; fi
    if [ -f postgres/postmaster.pid ]; then
        run_unprivileged "$prefix/bin/pg_ctl" stop --silent --pgdata=postgres --mode=immediate
    fi
    ;;
*)
    echo "usage: $0 start|stop DIRECTORY" >&2
    exit 2
    ;;
esac
