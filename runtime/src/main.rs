fn main() {
    wasmill::cli::main()
}
