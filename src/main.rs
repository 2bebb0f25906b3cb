fn main() -> std::process::ExitCode {
    lensfs::main()
}
