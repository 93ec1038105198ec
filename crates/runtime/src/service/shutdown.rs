use tokio::sync::watch;

/// Stops services. Its clones are one.
#[derive(Clone, Debug, Default)]
pub struct Shutdown(watch::Sender<u8>);

impl Shutdown {
    /// One that nobody has asked yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The first call drains: nothing more starts, and running jobs get the time that `workers.drain` allows. The
    /// second stops them at once. Either way the next process takes up what was cut short.
    pub fn ask(&self) {
        self.0.send_modify(|times| *times = times.saturating_add(1));
    }

    pub(super) async fn asked(&self, times: u8) {
        // It fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(|&asked| asked >= times).await;
    }

    pub(super) fn is_asked(&self) -> bool {
        *self.0.borrow() > 0
    }

    pub(super) async fn unless_draining(&self, work: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = self.asked(1) => {}
            () = work => {}
        }
    }
}
