//! `torch.export` archives.

pub(super) fn read(_: &super::archive::Archive, _: Option<&str>, _: &crate::Limits) -> crate::Result<super::Loaded> {
    Err(crate::error::err!(Unsupported, "pt2"))
}
