//! A real local model: Ollama, with SmolLM2 imported from its publisher's weights.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::setup::{conda_forge, debian_packages, holds, verify};
use crate::shell::{Run, command, find_program, say, tools_dir};

const REPOSITORY: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_SHA256: &str = "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e";
const FILES: [&str; 5] = [
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    WEIGHTS,
];
/// The name that the shop asks for.
const NAME: &str = "smollm2";
/// The weights carry no template that Ollama reads. The model was trained on ChatML.
const MODELFILE: &str = r#"FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_ctx 4096
"#;

/// Returns a folder that holds the program `ollama` and its `models`.
pub fn install() -> Result<PathBuf> {
    let folder = tools_dir().join("ollama");
    fs::create_dir_all(&folder)?;
    if !folder.join("ollama").exists() {
        command("ln")
            .arg("-sf")
            .arg(program(&folder)?)
            .arg(folder.join("ollama"))
            .run()?;
    }
    let stamp = folder.join("imported");
    if !holds(&stamp, WEIGHTS_SHA256.as_bytes()) {
        import(&folder)?;
        fs::write(stamp, WEIGHTS_SHA256)?;
    }
    Ok(folder)
}

fn program(folder: &Path) -> Result<PathBuf> {
    if let Some(installed) = find_program("ollama") {
        return Ok(installed);
    }
    ensure!(
        find_program("micromamba").is_some(),
        "install Ollama (https://ollama.com/download), or micromamba to get it from conda-forge"
    );
    let prefix = folder.join("conda");
    say(format!(
        "Installing conda-forge's Ollama in {}",
        prefix.display()
    ));
    conda_forge(&prefix, &["ollama=*=cpu*"])?;
    Ok(prefix.join("bin/ollama"))
}

fn import(folder: &Path) -> Result<()> {
    debian_packages(&[("curl", "curl")])?;
    say(format!(
        "Downloading {REPOSITORY} (730 MB) from Hugging Face"
    ));
    let scratch = TempDir::new_in(folder)?;
    for file in FILES {
        command("curl")
            .args([
                "--fail",
                "--location",
                "--no-progress-meter",
                "--retry",
                "3",
                "--output",
            ])
            .arg(scratch.path().join(file))
            .arg(format!(
                "https://huggingface.co/{REPOSITORY}/resolve/main/{file}"
            ))
            .run()?;
    }
    verify(&scratch.path().join(WEIGHTS), WEIGHTS_SHA256)?;
    fs::write(scratch.path().join("Modelfile"), MODELFILE)?;

    say(format!("Importing it into {}", folder.display()));
    // A server of its own, so that the user's Ollama and its models are left alone.
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let ollama = || {
        let mut ollama: Command = command(folder.join("ollama"));
        ollama
            .current_dir(&scratch)
            .env("HOME", folder)
            .env("OLLAMA_NO_CLOUD", "1");
        ollama
            .env("OLLAMA_HOST", address.to_string())
            .env("OLLAMA_MODELS", folder.join("models"));
        ollama
    };
    let log = folder.join("import.log");
    let _server = Server(
        ollama()
            .arg("serve")
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log)?)
            .spawn()?,
    );
    let deadline = Instant::now() + Duration::from_secs(60);
    while TcpStream::connect(address).is_err() {
        ensure!(
            Instant::now() < deadline,
            "Ollama did not start; see {}",
            log.display()
        );
        sleep(Duration::from_millis(100));
    }
    let created = ollama()
        .args(["create", "--quantize", "q8_0", NAME])
        .output()?;
    ensure!(
        created.status.success(),
        "{}",
        String::from_utf8_lossy(&created.stderr)
    );
    Ok(())
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        // It can only fail when the server has ended already.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
