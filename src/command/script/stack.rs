//! Safe access to Luau's stack, through which values pass between scripts and Rust.
//!
//! mlua's own interface takes a lock, a reference and a protected call for each value, which makes
//! a script several times slower. This file has all of the `unsafe` that avoiding it takes:
//!
//! - A [`Stack`] is only lent, and only inside a protected call with mlua's lock held. Luau raises
//!   errors as C++ exceptions, which unwind through the Rust frames between and run their
//!   destructors. Nothing there may catch a panic.
//! - Luau grows the stack for each push. Indexes and types are checked here before use.
//! - A [`Value`] borrows a slot, which keeps its string or table alive, and Luau never moves one.
//!   Reading a table pops only what it pushed, and neither runs code nor collects garbage. All else
//!   takes `&mut Stack`, so it cannot happen while a value is borrowed.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use mlua::{Function, Lua, RegistryKey, ffi};

use super::call::Caller;

/// The frame of one call from Luau to Rust.
pub struct Stack(*mut ffi::lua_State);

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Nil,
    /// `cjson.null`.
    Null,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table(Table<'a>),
    /// With the name of its type.
    Other(&'static CStr),
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    stack: &'a Stack,
    index: c_int,
}

/// A function for scripts to call. It leaves its result, or what it raises, on top of the stack.
pub type Host = fn(&mut Stack, &mut Caller) -> Result<(), Raised>;

pub struct Raised;

thread_local! {
    /// The `RefCell<Caller>` of the [`enter`] in progress, or null.
    static CALLER: Cell<*const c_void> = const { Cell::new(ptr::null()) };
}

/// Runs `body` on an empty frame, with `caller` lent to the host functions that it reaches.
/// Gives `None` if Luau raised an error that nothing caught.
pub fn enter<T>(
    lua: &Lua,
    caller: &RefCell<Caller>,
    mut body: impl FnMut(&mut Stack) -> T,
) -> Option<T> {
    unsafe extern "C-unwind" fn run(state: *mut ffi::lua_State) -> c_int {
        // SAFETY: the one argument is the pointer that `enter` passed, and `enter` is waiting.
        unsafe {
            let body = ffi::lua_tolightuserdata(state, 1).cast::<&mut dyn FnMut(&mut Stack)>();
            ffi::lua_settop(state, 0);
            (*body)(&mut Stack(state));
        }
        0
    }
    let mut result = None;
    let mut body: &mut dyn FnMut(&mut Stack) = &mut |stack| result = Some(body(stack));
    let outer = CALLER.replace(ptr::from_ref(caller).cast());
    // SAFETY: the lock is held, the call catches every error, and the stack is left as it was.
    lua.exec_raw_lua(|lua| unsafe {
        if ffi::lua_cpcall(lua.state(), run, (&raw mut body).cast()) != ffi::LUA_OK {
            ffi::lua_pop(lua.state(), 1);
        }
    });
    CALLER.set(outer);
    result
}

pub fn function(lua: &Lua, host: &'static Host) -> mlua::Result<Function> {
    unsafe extern "C-unwind" fn run(state: *mut ffi::lua_State) -> c_int {
        // SAFETY: the upvalue is the `&'static Host` below, which no script can reach. A caller
        // outlives its `enter`, and a `Host` works for any lifetimes, so it can keep nothing.
        unsafe {
            let host = *ffi::lua_tolightuserdata(state, ffi::lua_upvalueindex(1)).cast::<Host>();
            let caller = CALLER.get().cast::<RefCell<Caller>>().as_ref();
            let caller = caller.expect("scripts run only inside `enter`");
            let mut stack = Stack(state);
            let outcome = host(&mut stack, &mut caller.borrow_mut());
            assert!(stack.len() > 0);
            match outcome {
                Ok(()) => 1,
                Err(Raised) => ffi::lua_error(state),
            }
        }
    }
    // SAFETY: mlua protects the call, which leaves one function on the stack.
    unsafe {
        lua.exec_raw((), |state| {
            ffi::lua_pushlightuserdata(state, ptr::from_ref(host).cast_mut().cast());
            ffi::lua_pushcclosure(state, run, 1);
        })
    }
}

// SAFETY, for every block from here on: see the top of the file.
impl Stack {
    #[inline]
    pub fn len(&self) -> usize {
        unsafe { ffi::lua_gettop(self.0) as usize }
    }

    /// From the bottom up. In a host function these are its arguments.
    #[inline]
    pub fn values(&mut self) -> impl ExactSizeIterator<Item = Value<'_>> {
        let stack = &*self;
        (0..stack.len() as c_int).map(|below| unsafe { stack.read(below + 1) })
    }

    /// There must be a value at `index`, counting from one, for as long as the result lives.
    #[inline]
    unsafe fn read(&self, index: c_int) -> Value<'_> {
        unsafe {
            match ffi::lua_type(self.0, index) {
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.0, index) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.0, index)),
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let bytes = ffi::lua_tolstring(self.0, index, &mut len);
                    Value::String(std::slice::from_raw_parts(bytes.cast(), len))
                }
                ffi::LUA_TTABLE => Value::Table(Table { stack: self, index }),
                other => Value::Other(CStr::from_ptr(ffi::lua_typename(self.0, other))),
            }
        }
    }

    pub fn push_nil(&mut self) {
        unsafe { ffi::lua_pushnil(self.0) }
    }

    pub fn push_null(&mut self) {
        unsafe { ffi::lua_pushlightuserdata(self.0, ptr::null_mut()) }
    }

    pub fn push_boolean(&mut self, value: bool) {
        unsafe { ffi::lua_pushboolean(self.0, value.into()) }
    }

    pub fn push_number(&mut self, value: f64) {
        unsafe { ffi::lua_pushnumber(self.0, value) }
    }

    pub fn push_string(&mut self, text: &[u8]) {
        unsafe { ffi::lua_pushlstring_(self.0, text.as_ptr().cast(), text.len()) }
    }

    /// Pushes `text` after the place of the calling line, as Lua's `error` does.
    pub fn push_with_place(&mut self, text: &[u8]) {
        unsafe { ffi::luaL_where(self.0, 1) };
        self.push_string(text);
        unsafe { ffi::lua_concat(self.0, 2) }
    }

    /// An empty table, with room for this much.
    pub fn push_table(&mut self, items: usize, fields: usize) {
        unsafe { ffi::lua_createtable(self.0, clamped(items), clamped(fields)) }
    }

    pub fn push_registered(&mut self, key: &RegistryKey) {
        unsafe { ffi::lua_rawgeti_(self.0, ffi::LUA_REGISTRYINDEX, key.id()) };
    }

    /// The index of a table that has `above` values on top of it.
    #[inline]
    fn table_under(&self, above: c_int) -> c_int {
        let index = self.len() as c_int - above;
        assert!(index > 0 && unsafe { ffi::lua_type(self.0, index) } == ffi::LUA_TTABLE);
        index
    }

    /// Pops a value into the table under it.
    #[inline]
    pub fn set_item(&mut self, index: usize) {
        unsafe { ffi::lua_rawseti_(self.0, self.table_under(1), clamped(index)) }
    }

    /// Pops a value, and the key under it, into the table under that.
    #[inline]
    pub fn set_field(&mut self) {
        unsafe { ffi::lua_rawset(self.0, self.table_under(2)) }
    }

    /// For the table on top.
    pub fn set_readonly(&mut self, is_readonly: bool) {
        unsafe { ffi::lua_setreadonly(self.0, self.table_under(0), is_readonly.into()) }
    }

    /// Replaces a function, and its one argument on top of it, with this many results.
    pub fn call(&mut self, results: u8) {
        assert!(self.len() >= 2);
        unsafe { ffi::lua_call(self.0, 1, results.into()) }
    }
}

/// Luau refuses a table of the largest size with an error.
fn clamped(count: usize) -> c_int {
    count.try_into().unwrap_or(c_int::MAX)
}

/// Metatables are ignored.
impl Table<'_> {
    #[inline]
    pub fn item<T>(self, index: usize, visit: impl FnOnce(Value) -> T) -> T {
        unsafe {
            ffi::lua_rawgeti_(self.stack.0, self.index, clamped(index));
            self.visit_pushed(visit)
        }
    }

    pub fn field<T>(self, name: &CStr, visit: impl FnOnce(Value) -> T) -> T {
        unsafe {
            ffi::lua_rawgetfield(self.stack.0, self.index, name.as_ptr());
            self.visit_pushed(visit)
        }
    }

    /// Visits and pops a value that the caller has just pushed.
    #[inline]
    unsafe fn visit_pushed<T>(self, visit: impl FnOnce(Value) -> T) -> T {
        let top = self.stack.len() as c_int;
        let result = visit(unsafe { self.stack.read(top) });
        unsafe { ffi::lua_settop(self.stack.0, top - 1) };
        result
    }

    /// Visits each key with its value, up to the first error.
    #[inline]
    pub fn pairs<E>(self, mut visit: impl FnMut(Value, Value) -> Result<(), E>) -> Result<(), E> {
        let (stack, top) = (self.stack, self.stack.len() as c_int);
        let mut cursor = 0;
        loop {
            cursor = unsafe { ffi::lua_rawiter(stack.0, self.index, cursor) };
            if cursor < 0 {
                return Ok(());
            }
            let outcome = unsafe { visit(stack.read(top + 1), stack.read(top + 2)) };
            unsafe { ffi::lua_settop(stack.0, top) };
            outcome?;
        }
    }
}
