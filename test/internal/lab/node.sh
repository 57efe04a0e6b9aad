# Gives a node files of its own. It runs in the node's namespaces, with NODE and FOLDER set.
hostname "$NODE"
cd "$FOLDER"
mkdir -p cni etc var/lib var/log
for plugin in bridge host-local loopback; do
  ln -s "$(command -v "cni-$plugin")" "cni/$plugin"
done
for file in passwd group os-release nsswitch.conf ld.so.cache protocols services; do
  [ ! -e "/etc/$file" ] || cp -L "/etc/$file" etc/
done
echo 127.0.0.1 localhost >etc/hosts
: >etc/resolv.conf
echo 0123456789abcdef0123456789abcdef >etc/machine-id

mount -t proc proc /proc
mount -t tmpfs none /run
for folder in var/lib var/log etc; do
  mount --bind "$folder" "/$folder"
done
mount --make-rshared /
