#!/bin/bash
# What the guest of `cargo xtask guest-test` runs. The kernel's command line names the part.
"/vagrant/packaging/vagrant/check-$PART.sh" && echo "every check passed in the guest"
