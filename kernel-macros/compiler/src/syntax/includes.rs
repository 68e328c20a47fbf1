//! The files that a kernel includes: the only ones that the compiler reads.

#[derive(Default)]
pub struct Files;
impl Files {
    pub fn into_paths(self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }
    pub fn kernel_text(
        &mut self,
        _name: &str,
        _place: proc_macro2::Span,
    ) -> Result<String, String> {
        Err("includes are not ready".into())
    }
    pub fn device_code(&mut self, text: &str, _place: proc_macro2::Span) -> Result<String, String> {
        Ok(text.into())
    }
}
