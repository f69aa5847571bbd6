//! `mersennary completions` and `manual`: shell completion and the man page, both made by clap.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

use super::report::print_text;

pub(super) fn completions(shell: Shell, mut definition: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition, "mersennary", &mut script);
    Ok(print_text(&String::from_utf8(script)?).map(drop)?)
}

/// Prints a single man page, with a section for each subcommand.
pub(super) fn manual(definition: Command) -> Result<()> {
    let mut definition = definition.disable_help_subcommand(true);
    definition.build();
    let whole = Man::new(definition.clone());
    let mut page = rendered(|out| whole.render_title(out))?;
    page += &rendered(|out| whole.render_name_section(out))?;
    page += &rendered(|out| whole.render_synopsis_section(out))?;
    page += &rendered(|out| whole.render_description_section(out))?;
    for command in definition.get_subcommands() {
        let part = Man::new(command.clone());
        page += &format!(".SH \"MERSENNARY {}\"\n", command.get_name().to_uppercase());
        let sections = [
            rendered(|out| part.render_synopsis_section(out))?.replace(".SH SYNOPSIS", ".PP"),
            rendered(|out| part.render_description_section(out))?.replace(".SH DESCRIPTION", ".PP"),
            rendered(|out| part.render_options_section(out))?.replace(".SH ", ".SS "),
        ];
        page += &sections.concat();
    }
    Ok(print_text(&page).map(drop)?)
}

fn rendered(render: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<String> {
    let mut text = Vec::new();
    render(&mut text)?;
    Ok(String::from_utf8(text)?)
}
