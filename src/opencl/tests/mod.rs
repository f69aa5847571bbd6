//! Tests on a real OpenCL device: PoCL on the CPU if there is no other. They fail with no device.

mod building;
mod running;

use super::*;

fn context() -> Context {
    let device = select(&Default::default()).unwrap_or_else(|error| {
        panic!("{error}\nThese tests need an OpenCL device: tests/run.sh installs one.")
    });
    Context::new(&device).unwrap()
}

fn source(text: &'static str) -> ProgramSource {
    ProgramSource {
        name: "test".into(),
        parts: vec![Part::File("test.cl", text)],
        ..Default::default()
    }
}

/// What the program's kernel `answer` writes to its one argument.
fn answer<T: bytemuck::Pod>(context: &Context, program: &Program, len: usize) -> Vec<T> {
    let (output, mut host) = (context.buffer(len).unwrap(), context.pinned(len).unwrap());
    let mut queue = Queue::new(context, false).unwrap();
    queue.launch(&program.kernel("answer").unwrap(), 1, 1, &[(&output).into()]).unwrap();
    queue.read(&output, &mut host).unwrap();
    host.to_vec()
}
