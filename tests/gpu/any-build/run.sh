#!/bin/sh
# Edits a program under `exec` and as a `static` module in each setting, with this machine's own nvcc, and checks what it computes on the GPU.
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d) && cd "$work" || exit 1
export CUDAGEN_CACHE_DIR="$work/cache" CUDAGEN_HOME="$work/home" CUDAGEN_EXPLAIN=1
failed=0

# The text that a command must print, and the command.
expect() {
    wanted=$1
    shift
    said=$("$@" 2>&1)
    case $said in
        *"$wanted"*) echo "ok: $setting: $wanted" ;;
        *) printf 'FAILED: %s: no "%s" in\n%s\n' "$setting" "$wanted" "$said"; failed=1 ;;
    esac
}
# shellcheck disable=SC2317 # `expect` calls it.
build() {
    case $setting in
        --arch*)
            # shellcheck disable=SC2086
            CUDAGEN_INCREMENTAL=1 "$CUDAGEN_EXECUTABLE" compile k.cu other.cu -o libk.a $setting &&
                nvcc --no-device-link libk.a -o program ;;
        *) "$CUDAGEN_EXECUTABLE" exec --incremental -- sh -c "nvcc $setting -c k.cu && nvcc $setting k.o $other -o program" ;;
    esac
}
start() {
    setting=$1 other=other.cu
    cp "$here/kernels.cu" k.cu
    echo '__device__ int outside(int n) { return 2 * n; }' >other.cu
    case $setting in
        *-rdc*) ;;
        *) cat other.cu >>k.cu; other= ;;
    esac
    rm -rf program "$CUDAGEN_CACHE_DIR"
    expect "k.cu: compile " build
    expect "101 102 103 104" ./program
}
edit() {
    sed -i "s/$1/$2/" k.cu
    expect "$3" build
}

# The second is built for an older GPU, so the driver links its PTX.
for flags in "-arch=native -rdc=true" "-arch=sm_75 -rdc=true"; do
    start "$flags"
    edit 101 201 "compile only plain"
    edit 102 202 "compile only generic"
    edit 103 203 "compile only hidden"
    expect "201 202 203 104" ./program
    edit 104 204 "compile only counted"
    expect "201 202 203 204" ./program
done

# A module's own device link takes the edited kernels apart from the others.
for flags in "--arch native --rdc" "--arch 75 --rdc"; do
    start "$flags"
    edit 101 201 "assemble only plain"
    edit 102 202 "assemble only generic, plain"
    edit 103 203 "assemble only generic, hidden, plain"
    expect "201 202 203 104" ./program
done

for flags in "-arch=native -lineinfo" "-arch=native -lineinfo -rdc=true" "--arch native --rdc -- -lineinfo"; do
    start "$flags"
    edit 'out\[2\] = 103;' 'out[2] =\n\n203;' "compile only hidden"
    expect "101 102 203 104" ./program
    expect "k.cu:$(grep -n '// overrun' k.cu | cut -d: -f1)" compute-sanitizer ./program overrun
    expect "$(grep -n 'void counted' k.cu | cut -d: -f1) __global__ void counted" sh -c \
        "ncu --clock-control none -k counted --page source --print-source cuda,sass ./program | tr -s ' '"
done

start "-arch=native -G -rdc=true"
expect "k.cu:$(grep -n '// overrun' k.cu | cut -d: -f1)" compute-sanitizer ./program overrun
start "-arch=sm_$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -n 1 | tr -d .) -dlto -rdc=true"
exit $failed
