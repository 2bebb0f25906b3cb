//! What `scripts/package` makes of a binary.

use crate::support::{BINARY, Project, REPOSITORY};

#[test]
fn the_tarballs_unit_names_its_binary_and_the_deb_has_a_maintainer() {
    let script = format!(
        r#"env -u DEBEMAIL DPKG_DEB_COMPRESSOR_TYPE=none {REPOSITORY}/scripts/package {BINARY} $PWD > /dev/null
        mkdir .local; tar -C .local --strip-components=1 -xf lensfs-*.tar.gz
        for program in $(sed -n "s,^Exec[a-zA-Z]*=-\?%h\([^ ]*\).*,$PWD\1,p" .local/share/systemd/user/lensfs@.service); do
            $program --version | cut -d ' ' -f 1
        done
        dpkg-deb --field lensfs_*.deb Maintainer | grep -cE '^[^<>]+ <[^<>@]+@[^<>@]+>$'"#
    );
    assert_eq!(Project::new().sh(&script), "lensfs\nlensfs\n1\n");
}
