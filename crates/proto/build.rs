//! Compiles the `.proto` files, with no need for `protoc`.

use std::error::Error;
use std::path::PathBuf;

use prost_types::FileDescriptorSet;
use prost_types::field_descriptor_proto::{Label, Type};

/// The others are imported by these.
const FILES: [&str; 8] = [
    "unskew/v1/backups.proto",
    "unskew/v1/cluster.proto",
    "unskew/v1/events.proto",
    "unskew/v1/imports.proto",
    "unskew/v1/namespaces.proto",
    "unskew/v1/proxy.proto",
    "unskew/v1/sizing.proto",
    "unskew/v1/splits.proto",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_files(FILES)?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    let mut descriptors = compiler.file_descriptor_set();
    leave_events_encoded(&mut descriptors);
    tonic_prost_build::configure().bytes(".").btree_map(".").compile_fds(descriptors)?;
    Ok(())
}

/// Turns `repeated Event` into `repeated bytes`, which is the same on the wire.
fn leave_events_encoded(descriptors: &mut FileDescriptorSet) {
    let messages = descriptors.file.iter_mut().flat_map(|file| &mut file.message_type);
    for field in messages.flat_map(|message| &mut message.field) {
        if field.label() == Label::Repeated && field.type_name() == ".unskew.v1.Event" {
            field.set_type(Type::Bytes);
            field.type_name = None;
        }
    }
}
