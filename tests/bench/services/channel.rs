//! A producer of 100 jobs a second, and a consumer of as many as the argument says.
use std::sync::mpsc::{channel, Sender};
use std::thread;
use std::time::{Duration, Instant};

const QUEUED_AT_START: usize = 10_000;

#[inline(never)]
fn submit_job(jobs: &Sender<Vec<u8>>) {
    jobs.send(vec![1; 1000]).unwrap();
}

fn repeat(per_second: u32, mut step: impl FnMut()) {
    let mut due = Instant::now();
    loop {
        step();
        due += Duration::from_secs(1) / per_second;
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

fn main() {
    let taken_per_second = std::env::args().nth(1).unwrap().parse().unwrap();
    let (jobs, queue) = channel();

    for _ in 0..QUEUED_AT_START {
        submit_job(&jobs);
    }
    thread::spawn(move || repeat(taken_per_second, || drop(queue.recv().unwrap())));
    println!("ready");
    repeat(100, || submit_job(&jobs));
}
