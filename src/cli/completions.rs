//! `infertap completions`.

use std::process::ExitCode;

use super::support::{Outcome, print};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(infertap completions bash)
  infertap completions zsh > ~/.zfunc/_infertap
  infertap completions fish > ~/.config/fish/completions/infertap.fish")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, mut cli: clap::Command) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "infertap", &mut script);
    print(script).map(|()| ExitCode::SUCCESS)
}
