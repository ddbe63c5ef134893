// Leaks 4,321 bytes from a generic method in a module.
mod depot {
    pub struct Shelf<T>(pub T);

    impl<T: Clone> Shelf<T> {
        #[inline(never)]
        pub fn fill(&self, count: usize) -> &'static [T] {
            Vec::leak(vec![self.0.clone(); count])
        }
    }
}

fn main() {
    let count = 4320 + std::env::args().count();
    println!("{:p}", depot::Shelf(7u8).fill(count).as_ptr());
}
