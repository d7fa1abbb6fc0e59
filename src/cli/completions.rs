//! `infertap completions`.

use std::process::ExitCode;

use clap::CommandFactory;

use super::{Cli, Outcome, print};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(infertap completions bash)
  infertap completions zsh > ~/.zfunc/_infertap
  infertap completions fish > ~/.config/fish/completions/infertap.fish")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "infertap", &mut script);
    print(script).map(|()| ExitCode::SUCCESS)
}
