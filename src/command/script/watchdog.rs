//! Stops a script at its deadline, from a thread of its own, so that scripts never read the clock.
//!
//! The thread sleeps until the latest deadline that it has seen, and is not told when a script
//! ends. So it wakes about once in each time limit, however many scripts run.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use mlua::Lua;
use mlua::luau::InterruptHandle;
use parking_lot::{Condvar, Mutex};

pub struct Watchdog {
    shared: Arc<Shared>,
    interrupt: InterruptHandle,
}

#[derive(Default)]
struct Shared {
    orders: Mutex<Orders>,
    changed: Condvar,
    /// Changes only with `orders` locked, and together with the interrupt.
    is_late: AtomicBool,
}

#[derive(Default)]
struct Orders {
    deadline: Option<Instant>,
    is_dismissed: bool,
}

impl Watchdog {
    pub fn new(lua: &Lua) -> io::Result<Self> {
        let own_handle = Arc::new(OnceLock::<InterruptHandle>::new());
        let interrupt = lua.set_interrupt_oneshot({
            let own_handle = own_handle.clone();
            // It fails again at every call and loop, so a script cannot catch it and go on.
            move |_| {
                own_handle.get().map(InterruptHandle::arm);
                Err(mlua::Error::runtime("out of time"))
            }
        });
        own_handle.get_or_init(|| interrupt.clone());
        let shared = Arc::<Shared>::default();
        thread::Builder::new().name("watchdog".into()).spawn({
            let (shared, interrupt) = (shared.clone(), interrupt.clone());
            move || shared.watch(&interrupt)
        })?;
        Ok(Self { shared, interrupt })
    }

    /// Gives the next script this long. The flag is raised when that has passed.
    pub fn allow(&self, time: Duration) -> &AtomicBool {
        let Shared {
            orders,
            changed,
            is_late,
        } = &*self.shared;
        let deadline = Instant::now().checked_add(time);
        let mut orders = orders.lock();
        let previous = std::mem::replace(&mut orders.deadline, deadline);
        if previous.is_none() || deadline < previous {
            is_late.store(false, Relaxed);
            self.interrupt.disarm();
            changed.notify_one();
        }
        is_late
    }
}

impl Shared {
    fn watch(&self, interrupt: &InterruptHandle) {
        let mut orders = self.orders.lock();
        while !orders.is_dismissed {
            match orders.deadline {
                None => self.changed.wait(&mut orders),
                Some(deadline) if Instant::now() < deadline => {
                    self.changed.wait_until(&mut orders, deadline);
                }
                Some(_) => {
                    orders.deadline = None;
                    self.is_late.store(true, Relaxed);
                    interrupt.arm();
                }
            }
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.shared.orders.lock().is_dismissed = true;
        self.shared.changed.notify_one();
    }
}
