fn main() -> Result<(), cudagen::Error> {
    cudagen::build()
}
