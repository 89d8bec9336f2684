# shellcheck shell=bash disable=SC2034,SC2154
# Is there a GPU, and has the driver started it? Sourced by check-rocm.sh.

# Sets gpu_state: usable, blocked (there is a GPU, and a fault in the way), wsl or absent.
check_driver() {
    local version
    gpu_state=blocked
    if [[ ! -e $root/dev/kfd && (-e $root/dev/dxg || ${kernel,,} == *microsoft*) ]]; then
        check_wsl
    elif [[ -d $root/sys/module/amdgpu || (-e $root/dev/kfd && ${#cards[@]} == 0) ]]; then
        slurp version /sys/module/amdgpu/version
        fact driver "amdgpu ${version:-from the kernel}"
        check_loaded_driver
    elif ((${#cards[@]} == 0)); then
        report_no_card
    elif ((in_container)); then
        report error container-host-driver "The host has not loaded the amdgpu driver." \
            "AMD GPU at ${cards[*]}; no /sys/module/amdgpu; this is a container" \
            "# Run this check on the host. A container shares the host's kernel and cannot fix it."
    else
        check_other_driver || explain_unloaded_driver
    fi
}

check_wsl() {
    if [[ ! -e $root/dev/dxg ]]; then
        report error wsl-no-gpu "WSL is passing no GPU to this system." "kernel $kernel; no /dev/dxg" \
            "$(lines "# In Windows, install AMD's Adrenalin driver for WSL 2, then run: wsl --update, and wsl --shutdown" \
                "# In a container, pass --device /dev/dxg.")"
    elif [[ -e $root/usr/lib/wsl/lib/nvidia-smi && ! -e $root/opt/rocm ]]; then
        has_nvidia=1
        report_no_card
    else
        gpu_state=wsl
        report note wsl "This is WSL: the Windows driver runs the GPU, so no Linux driver or group is needed." \
            "/dev/dxg exists and /dev/kfd does not" "# Use ROCm's WSL packages: references/setup/installing.md"
    fi
}

report_no_card() {
    gpu_state=absent
    if ((has_nvidia)); then
        report warning nvidia-only "This machine has an NVIDIA GPU and no AMD GPU, so ROCm has nothing to run on." \
            "no PCI display or accelerator device from vendor 0x1002" "# Use a CUDA build of PyTorch here."
    else
        report error no-amd-gpu "No AMD GPU is attached to this machine." \
            "no PCI display or accelerator device from vendor 0x1002" \
            "$(lines "# Expected one? On a cluster, ask for a GPU node; in a virtual machine, pass the card through;" \
                "# otherwise check its seating and power, and enable Above 4G Decoding in the firmware." \
                "# To compile AMD kernels and verify them on the CPU instead, this sets up the tools with no root:" \
                "python3 ${here@Q}/setup-toolchain.py")"
    fi
}

check_loaded_driver() {
    local card idle=()
    if ((in_container)) && [[ ! -e $root/dev/kfd ]]; then
        report_container_devices /dev/kfd
    elif ((gpu_count + withheld_count == 0 && ${#cards[@]})); then
        check_other_driver || explain_idle_cards error "${cards[@]}"
    elif [[ ! -e $root/dev/kfd ]]; then
        report error kfd-missing "The driver is loaded, but its compute device /dev/kfd does not exist." \
            "/sys/module/amdgpu exists" \
            "$(lines "# In a sandbox or chroot, expose /dev/kfd and /dev/dri. Otherwise recreate the node:" \
                "sudo udevadm trigger --action=add --subsystem-match=kfd" \
                "# If /sys/class/kfd is missing too, the kernel lacks CONFIG_HSA_AMD: install amdgpu-dkms.")"
    elif ((gpu_count + withheld_count == 0)); then
        explain_idle_cards error
    else
        gpu_state=usable
        for card in "${cards[@]}"; do
            [[ -L $root/sys/bus/pci/devices/$card/driver ]] || idle+=("$card")
        done
        ((${#idle[@]} && gpu_count < ${#cards[@]} && withheld_count == 0)) && explain_idle_cards warning "${idle[@]}"
    fi
}

report_container_devices() {
    report error container-no-devices "The container was started without the GPU's device nodes." \
        "the host's driver is loaded; $1 is missing here" \
        "$(lines "# Start the container again with: --device /dev/kfd --device /dev/dri" \
            "# In Kubernetes, request the resource amd.com/gpu.")"
}

# Succeeds when every card is held by a driver other than amdgpu.
check_other_driver() {
    local card driver
    for card in "${cards[@]}"; do
        driver=$(readlink -- "$root/sys/bus/pci/devices/$card/driver")
        [[ $driver == */vfio-pci || $driver == */radeon ]] || return 1
    done
    if [[ $driver == */radeon ]]; then
        report error driver-radeon "The old radeon driver holds the GPU, and ROCm needs amdgpu." "${cards[*]} bound to radeon" \
            "# That driver takes only cards from before 2015, and no current ROCm supports those. Use Vulkan or a newer card."
        return
    fi
    report error gpu-passed-through "The GPU is reserved for virtual machines." "${cards[*]} bound to vfio-pci" \
        "$(lines "# Use it inside the guest. To take it back, remove the vfio-pci ids that this finds, and reboot:" \
            "grep -r vfio /etc/modprobe.d /etc/default/grub")"
}

# explain_idle_cards SEVERITY CARD..
explain_idle_cards() {
    local severity=$1 card regions
    shift
    for card; do
        slurp regions "/sys/bus/pci/devices/$card/resource"
        [[ $regions == 0x0000000000000000\ * ]] || continue
        report "$severity" bar-unassigned "The firmware gave the GPU's memory no address, so the driver cannot start it." \
            "BAR 0 of $card starts at 0" \
            "# In the firmware, enable Above 4G Decoding and Resizable BAR, and disable CSM (legacy boot)."
        return
    done
    report "$severity" gpu-not-started "The driver is loaded but has not started ${*:-any GPU}." \
        "the compute topology lists $gpu_count GPUs; the PCI bus has ${#cards[@]}" \
        "$(lines "# The kernel log says why. Usually the driver or its firmware files are older than the card." \
            "sudo dmesg | grep -iE 'amdgpu|kfd'" "# Save that output, and run this check again with --log FILE.")"
}

explain_unloaded_driver() {
    local known=${#ids[@]} seen="AMD GPU at ${cards[*]}; no /sys/module/amdgpu"
    check_blacklist
    check_boot_options
    check_module_file || check_secure_boot
    ((${#ids[@]} > known)) || report error driver-not-loaded "The amdgpu driver is not loaded." \
        "$seen; no blacklist entry, and Secure Boot is not on" \
        "$(lines "sudo modprobe amdgpu" "# If there is no such module, install it: references/setup/installing.md")"
}

check_blacklist() {
    local file text line entry='^[[:space:]]*(blacklist[[:space:]]+amdgpu[[:space:]]*(#|$)|install[[:space:]]+amdgpu[[:space:]]+[^[:space:]]*(false|true))'
    local found=() edits=()
    for file in "$root"/{etc,run,usr/lib}/modprobe.d/*.conf; do
        file=${file#"$root"}
        slurp text "$file"
        while IFS= read -r line; do
            [[ $line =~ $entry ]] || continue
            found+=("${file@Q}: ${line%%#*}")
            edits+=("sudo sed -i -E '/^\\s*(blacklist|install)\\s+amdgpu\\b/s/^/# /' ${file@Q}")
            break
        done <<<"$text"
    done
    ((${#found[@]})) || return
    report error driver-blacklisted "A blacklist entry keeps the amdgpu driver from loading." "$(lines "$seen" "${found[@]}")" \
        "$(lines "# Some servers do this on purpose and load it after boot: then run only the last command." \
            "${edits[@]}" "sudo update-initramfs -u" "sudo modprobe amdgpu")"
}

check_boot_options() {
    local option=' (nomodeset|amdgpu\.modeset=0|[a-z._]*blacklist=([^ ]*,)?amdgpu(,[^ ]*)?) '
    [[ " $cmdline " =~ $option ]] || return
    report error driver-boot-option "A kernel boot option keeps the amdgpu driver from loading." \
        "$(lines "$seen" "/proc/cmdline has ${BASH_REMATCH[1]}")" \
        "$(lines "# Remove ${BASH_REMATCH[1]} from /etc/default/grub, run this, and reboot:" "sudo update-grub")"
}

check_module_file() {
    [[ -n $kernel && -d $root/lib/modules/$kernel ]] || return
    local files=("$root/lib/modules/$kernel"/{updates/dkms,updates,extra,kernel/drivers/gpu/drm/amd/amdgpu}/amdgpu.ko*)
    ((${#files[@]} == 0)) || return
    if [[ -d $root/var/lib/dkms/amdgpu ]]; then
        report error driver-not-built "amdgpu-dkms is installed, but was not built for the running kernel." \
            "$(lines "$seen" "no amdgpu.ko under /lib/modules/$kernel")" \
            "$(lines "sudo apt install linux-{headers,modules-extra}-${kernel@Q}" "sudo dkms autoinstall" "sudo modprobe amdgpu" \
                "# If the build fails, this kernel is newer than the driver: upgrade the driver, or boot the earlier kernel.")"
    else
        report error driver-not-installed "This kernel has no amdgpu module, as is usual in cloud images." \
            "$(lines "$seen" "no amdgpu.ko under /lib/modules/$kernel")" \
            "$(lines "sudo apt install linux-modules-extra-${kernel@Q}" "sudo modprobe amdgpu" \
                "# A card newer than the kernel needs AMD's amdgpu-dkms too: references/setup/installing.md")"
    fi
}

# The variable holds four bytes of attributes, then 1 for on.
check_secure_boot() {
    local variable
    for variable in "$root"/sys/firmware/efi/efivars/SecureBoot-*; do
        [[ $(od -An -tu1 -- "$variable" 2>/dev/null) == *' 1' ]] || continue
        report error secure-boot "The driver is not loaded, and Secure Boot refuses a DKMS module whose key is not enrolled." \
            "$(lines "$seen" "the firmware's SecureBoot variable is 1")" \
            "$(lines "sudo modprobe amdgpu" "# If that says 'Key was rejected by service', enrol the key, reboot, and confirm at the console:" \
                "sudo mokutil --import /var/lib/shim-signed/mok/MOK.der")"
    done
}
