//! An operation of your own from Rust, through the C interface: on the GPU, or else on the CPU.
//!
//!     rustc --edition 2021 own_operation.rs $(pkg-config --libs xorlane)
//!
//! The declarations are the few that it needs. bindgen makes them all from xorlane.h.

use std::ffi::{c_char, c_void, CStr};
use std::mem::size_of_val;
use std::ptr::{null, null_mut};

const SPEC: &str = concat!(
    r#"{"name": "normalise",
        "operands": [{"name": "x"}, {"name": "y", "written": true, "inPlaceOf": ["x"]}],
        "numbers": [{"name": "length", "fallback": 1}]}"#,
    "\0"
);
const BODY: &str = "
template <class Row>
XL_FN void normalise(Row& row) {
  row.y = row.x * (row.length / sqrt(sum(row.x * row.x)));
}\0";

const CONTEXT_HOST: u32 = 1;
const ERROR_UNAVAILABLE: i32 = 2;
const ARGUMENT_TENSOR: i32 = 0;
const ARGUMENT_REAL: i32 = 1;

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct ContextOptions {
    flags: u32,
    gpu: i32,
    target: *const c_char,
    multiprocessors: i32,
    cache_dir: *const c_char,
    bundle: *const c_char,
    tuning: *const c_char,
}

#[repr(C)]
struct Argument {
    name: *const c_char,
    kind: i32,
    tensor: *const Tensor,
    real: f64,
    integer: i64,
}

#[repr(C)]
struct Call {
    operation: Handle,
    arguments: *const Argument,
    argument_count: usize,
    axes: *const i32,
    axis_count: usize,
    flags: u32,
    schedule: *const c_char,
}

type Handle = *mut c_void;

#[link(name = "xorlane")]
extern "C" {
    fn xorlane_last_error() -> *const c_char;
    fn xorlane_context_create(options: *const ContextOptions, context: *mut Handle) -> i32;
    fn xorlane_context_device(context: Handle, device_type: *mut i32, device_id: *mut i32) -> i32;
    fn xorlane_context_destroy(context: Handle);
    fn xorlane_allocate(context: Handle, bytes: usize, memory: *mut *mut c_void) -> i32;
    fn xorlane_copy(context: Handle, to: *mut c_void, from: *const c_void, bytes: usize) -> i32;
    fn xorlane_free(context: Handle, memory: *mut c_void);
    fn xorlane_operation_create(spec: *const c_char, code: *const c_char, operation: *mut Handle) -> i32;
    fn xorlane_operation_destroy(operation: Handle);
    fn xorlane_run(context: Handle, call: *const Call, stream: *mut c_void) -> i32;
}

fn check(status: i32) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(xorlane_last_error()) }.to_string_lossy().into_owned()),
    }
}

fn text(ending_in_nul: &'static str) -> *const c_char {
    ending_in_nul.as_ptr().cast()
}

fn open_context() -> Result<Handle, String> {
    let mut context = null_mut();
    unsafe {
        let mut status = xorlane_context_create(null(), &mut context);
        if status == ERROR_UNAVAILABLE {
            let on_host = ContextOptions { flags: CONTEXT_HOST, ..std::mem::zeroed() };
            status = xorlane_context_create(&on_host, &mut context);
        }
        check(status)?;
    }
    Ok(context)
}

fn main() -> Result<(), String> {
    let mut values: [[f32; 2]; 2] = [[3.0, 4.0], [0.0, -2.0]];
    let (shape, bytes) = ([2, 2], size_of_val(&values));
    let context = open_context()?;
    unsafe {
        let mut x = Tensor { ndim: 2, code: 2, bits: 32, lanes: 1, shape: shape.as_ptr(), ..std::mem::zeroed() };
        check(xorlane_context_device(context, &mut x.device[0], &mut x.device[1]))?;
        check(xorlane_allocate(context, bytes, &mut x.data))?;
        check(xorlane_copy(context, x.data, values.as_ptr().cast(), bytes))?;

        let arguments = [
            Argument { name: text("x\0"), kind: ARGUMENT_TENSOR, tensor: &x, real: 0.0, integer: 0 },
            Argument { name: text("y\0"), kind: ARGUMENT_TENSOR, tensor: &x, real: 0.0, integer: 0 },
            Argument { name: text("length\0"), kind: ARGUMENT_REAL, tensor: null(), real: 10.0, integer: 0 },
        ];
        let mut call = Call { arguments: arguments.as_ptr(), argument_count: arguments.len(), ..std::mem::zeroed() };
        check(xorlane_operation_create(text(SPEC), text(BODY), &mut call.operation))?;
        check(xorlane_run(context, &call, null_mut()))?;
        check(xorlane_copy(context, values.as_mut_ptr().cast(), x.data, bytes))?;

        xorlane_operation_destroy(call.operation);
        xorlane_free(context, x.data);
        xorlane_context_destroy(context);
    }
    println!("{values:?}");
    assert_eq!(values.map(|row| row.map(|y| (y * 1e4).round() / 1e4)), [[6.0, 8.0], [0.0, -10.0]]);
    Ok(())
}
