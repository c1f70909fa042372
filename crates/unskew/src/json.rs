//! Messages of the API in their JSON form, as the server reads and writes them.

use anyhow::{Context, Result};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

use crate::output;

/// Prints `message`, whose type in `unskew.v1` is `name`, on one line.
pub fn print(name: &str, message: &impl Message) -> Result<()> {
    output::say(text(name, message)?)
}

pub fn text(name: &str, message: &impl Message) -> Result<String> {
    let mut dynamic = DynamicMessage::new(descriptor(name)?);
    dynamic.transcode_from(message)?;
    Ok(serde_json::to_string(&dynamic)?)
}

/// Reads a message whose type in `unskew.v1` is `name`. An unknown field is an error.
pub fn parse<M: Message + Default>(name: &str, text: &str) -> Result<M> {
    let mut json = serde_json::Deserializer::from_str(text);
    let dynamic = DynamicMessage::deserialize(descriptor(name)?, &mut json)?;
    json.end()?;
    dynamic.transcode_to().ok().context("it is nested too deeply")
}

fn descriptor(name: &str) -> Result<MessageDescriptor> {
    let pool = DescriptorPool::decode(unskew_proto::FILE_DESCRIPTOR_SET)?;
    pool.get_message_by_name(&format!("unskew.v1.{name}")).with_context(|| format!("the API has no {name}"))
}
