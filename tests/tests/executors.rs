//! Which executor runs. Each case is a process of its own, because the choice is made once.

use std::process::Command;

use indicial::{explain, try_tensor};

/// Runs `case` in a fresh process, and returns what it printed.
fn child(case: &str, executor: &str) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--ignored", "--nocapture", case]).env("INDICIAL_CPU", executor);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "the other tests run it in a child process"]
fn dense_layer() {
    let (x, w) = (ndarray::Array2::from_elem((9, 20), 2.0f32), ndarray::Array2::ones((20, 70)));
    match try_tensor!([b, o] = relu(x[b, i] * w[i, o] - 1)) {
        Ok(y) => assert_eq!(y.to_vec(), [39.0; 9 * 70]),
        Err(error) => return println!("{error}"),
    }
    println!("{}", explain!([b, o] = relu(x[b, i] * w[i, o] - 1)));
}

#[test]
fn the_plan_names_the_executor_that_was_asked_for() {
    for executor in ["portable", "neon", "avx2", "avx512"] {
        let printed = child("dense_layer", executor);
        let is_missing = executor != "portable" && printed.contains("this processor does not have");
        assert!(is_missing || printed.matches(&format!("; {executor}")).count() == 2, "{printed}");
    }
}

#[test]
fn an_unknown_executor_is_an_error() {
    assert!(child("dense_layer", "sve").contains("INDICIAL_CPU is `sve`, but must be"));
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod hardened {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};

    /// Gives up this thread's right to make pages executable, as a hardened system would.
    fn refuse_executable_memory() {
        let rule =
            |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut rules = [
            rule(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            rule(BPF_JMP | BPF_JEQ, libc::SYS_mprotect as u32, 3),
            // The third argument, after the call's number, architecture and address.
            rule(BPF_LD | BPF_W | BPF_ABS, 32, 0),
            rule(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 1),
            rule(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0),
            rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let filter = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
        // SAFETY: the filter outlives the call, which copies it.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(
                libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter),
                0
            );
        }
    }

    #[test]
    #[ignore = "the other tests run it in a child process"]
    fn dense_layer() {
        refuse_executable_memory();
        super::dense_layer();
    }

    #[test]
    fn the_portable_executor_runs_where_code_cannot_be_emitted() {
        let printed = super::child("hardened::dense_layer", "");
        assert_eq!(printed.matches("portable, because the system refuses").count(), 2, "{printed}");
    }
}
