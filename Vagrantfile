# The daemon as root under systemd, watching the shop. See docs/operations.md.
Vagrant.configure("2") do |config|
  config.vm.box = "debian/bookworm64"
  config.vm.hostname = "sre-daemon"
  config.vm.network "forwarded_port", guest: 7070, host: 7070, host_ip: "127.0.0.1"
  config.vm.synced_folder ".", "/vagrant",
    type: "rsync", rsync__exclude: [".git/", "target/", "node_modules/", ".venv/"]

  ["virtualbox", "libvirt"].each do |name|
    config.vm.provider name do |machine|
      machine.cpus = 2
      machine.memory = 4096
    end
  end

  # Built in the guest, so that any host will do and the C library matches.
  config.vm.provision "build", type: "shell", path: "packaging/vagrant/build.sh", privileged: false
  config.vm.provision "install", type: "shell", path: "packaging/vagrant/install.sh"
end
