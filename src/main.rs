//! A Kubernetes controller that evicts pods from nodes with `NoExecute` taints.

fn main() -> std::process::ExitCode {
    taint_evictor::main()
}
