//! `wasmill completions` and `wasmill schema`.

use std::process::Command;

use crate::support::*;

fn printed(args: &[&str]) -> String {
    Invocation::new().args(args).exits_with(0).stdout()
}

#[test]
fn bash_completes_commands_and_options() {
    let script = printed(&["completions", "bash"]);
    let complete = |before: &str, word: &str| {
        let ask = format!(
            "COMP_WORDS=({before} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n\
             _wasmill wasmill {word} ''; echo \"${{COMPREPLY[*]}}\""
        );
        let output = Command::new("bash")
            .args(["-c", &format!("{script}\n{ask}")])
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(complete("wasmill", "sch"), "schema\n");
    assert_eq!(complete("wasmill run", "--cre"), "--create-topics\n");
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_gets_their_names() {
    for shell in ["zsh", "fish"] {
        assert!(printed(&["completions", shell]).contains("create-topics"));
    }
    let unknown = Invocation::new().args(["completions", "csh"]);
    unknown.exits_with(2).assert_says("zsh");
}

#[test]
fn the_schema_is_json_that_describes_its_keys() {
    let schema: Value = serde_json::from_str(&printed(&["schema"])).unwrap();
    let stage = &schema["properties"]["pipeline"]["items"]["properties"]["stage"]["items"];
    assert_eq!(stage["required"], json!(["name", "plugin"]));
    let description = stage["properties"]["timeout"]["description"].as_str();
    assert!(description.unwrap().contains("30s"));
}
