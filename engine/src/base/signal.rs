use std::sync::OnceLock;

/// Lets a lower layer tell a higher one that something has happened, without importing it.
#[derive(Default)]
pub(crate) struct Signal(OnceLock<Box<dyn Fn() + Send + Sync>>);

impl Signal {
    /// Sets the one listener. Until there is one, the signal is lost.
    pub fn connect(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.0.get_or_init(|| Box::new(listener));
    }

    pub fn raise(&self) {
        if let Some(listener) = self.0.get() {
            listener();
        }
    }
}
