#!/bin/sh
# Turns an unpacked Debian into /build/disk.raw. lab/install/guest_image.py starts it in that tree, in new namespaces.
set -eu

enter() {
  mkdir -p dev proc
  for device in null zero random urandom; do
    touch "dev/$device"
    mount --bind "/dev/$device" "dev/$device"
  done
  ln -sfn /proc/self/fd dev/fd
  mount -t proc proc proc
  # The namespace has one user, so fakeroot remembers the files' owners until mke2fs reads them.
  exec env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive FAKEROOTDONTTRYCHOWN=1 \
    chroot . fakeroot-sysv sh /build/build.sh inside
}

install_packages() {
  touch /var/lib/dpkg/status
  ln -sf mawk /usr/bin/awk
  printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d
  dpkg --install --force-depends /build/base/base-passwd_*.deb
  dpkg --install --force-depends /build/base/*.deb
  apt-get install -y -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0 /build/all/*.deb
  for package in /srv/packages/*.deb; do
    dpkg-deb --field "$package"
    printf 'Filename: %s\nSize: %s\n' "${package##*/}" "$(stat -c %s "$package")"
    printf 'SHA256: %.64s\n\n' "$(sha256sum "$package")"
  done > /srv/packages/Packages
  apt-get update -o APT::Sandbox::User=root
}

configure() {
  install -D -m 600 /build/ssh-key.pub /root/.ssh/authorized_keys
  echo 'LABEL=root / ext4 defaults,nobarrier 0 0' > /etc/fstab
  echo '127.0.0.1 localhost' > /etc/hosts
  # Emulation is slow, so only what the proofs need is started.
  systemctl disable apparmor containerd libvirtd libvirt-guests ssh
  systemctl mask dev-hugepages.mount dev-mqueue.mount e2scrub_reap.service getty.target ldconfig.service \
    modprobe@.service sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount \
    sys-kernel-tracing.mount systemd-binfmt.service systemd-hwdb-update.service \
    systemd-journal-catalog-update.service systemd-journal-flush.service systemd-logind.service \
    systemd-random-seed.service systemd-sysusers.service systemd-udev-trigger.service systemd-update-done.service \
    systemd-update-utmp.service timers.target
  systemctl enable lab-boot
  rm /etc/grub.d/[234]* /etc/grub.d/05_debian_theme
  # Debian's kernel turns the IOMMU on unasked, and RHEL's does not. This menu lasts until update-grub runs.
  mkdir -p /boot/grub
  cp -r /usr/lib/grub/x86_64-efi /boot/grub/
  . /etc/default/grub.d/lab.cfg
  printf 'linux /vmlinuz root=LABEL=root %s intel_iommu=off\ninitrd /initrd.img\nboot\n' "$GRUB_CMDLINE_LINUX" \
    > /boot/grub/grub.cfg
}

write_disk() {
  cd /build
  mkdir -p EFI/BOOT
  grub-mkimage -O x86_64-efi -o EFI/BOOT/BOOTX64.EFI -p '(,gpt2)/boot/grub' part_gpt ext2 normal
  truncate -s 2G disk.raw
  printf 'label: gpt\nstart=1MiB, size=15MiB, type=uefi\nstart=16MiB, size=2000MiB, type=linux\n' | sfdisk -q disk.raw
  mkfs.vfat -C esp.raw 15360
  mcopy -s -i esp.raw EFI ::
  dd if=esp.raw of=disk.raw bs=1M seek=1 conv=notrunc status=none
  mkdir -p tree/dev tree/proc
  for entry in /*; do
    case $entry in /build | /dev | /proc) ;; *) cp -al "$entry" tree/ ;; esac
  done
  mke2fs -q -t ext4 -L root -d tree -E offset=$((16 * 1024 * 1024)),nodiscard disk.raw 2000M
}

inside() {
  install_packages
  configure
  write_disk
}

"$1"
