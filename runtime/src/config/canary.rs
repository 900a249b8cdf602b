//! A stage's `canary` table.

use wasmill_core::canary::Share;

use super::field::Field;
use super::table::Table;
use super::{Canary, Stage, settings, stage};

pub fn read(table: &mut Table<'_>) -> Option<Canary> {
    let plugin = table.optional("plugin").map(stage::plugin);
    let settings = table.optional("settings").map(settings::to_json);
    let basis_points = table
        .required(
            "percent",
            "add canary.percent = 5, its share of the sessions",
        )
        .and_then(basis_points);
    if plugin.is_none() && settings.is_none() {
        let message = "the canary would be the same as its stage";
        table
            .reader
            .report(&table.place, message, "give it a plugin, settings or both");
    }
    let plugin = plugin.flatten();
    Some(Canary {
        place: plugin
            .as_ref()
            .map_or(&table.place, |plugin| &plugin.place)
            .clone(),
        plugin: plugin.map(|plugin| plugin.value),
        settings,
        basis_points: basis_points?,
    })
}

fn basis_points(field: Field<'_>) -> Option<u16> {
    let help = "write a number from 0 to 100, such as 5 or 0.25";
    let share = field.parse_scalar("a number", help, |text| {
        let percent: f64 = text.trim().parse().map_err(|_| "not a number")?;
        let points = percent * 100.0;
        if !(0.0..=Share::ALL_BASIS_POINTS.into()).contains(&points) {
            Err("out of range".to_owned())
        } else if (points - points.round()).abs() > 1e-6 {
            Err("it has more than two decimals".to_owned())
        } else {
            Ok(points.round() as u16)
        }
    })?;
    Some(share.value)
}

impl Stage {
    /// The stage as its canary runs it.
    pub fn as_canary(&self) -> Option<Self> {
        let canary = self.canary.clone()?;
        Some(Self {
            plugin: canary.plugin.unwrap_or_else(|| self.plugin.clone()),
            settings: canary.settings.unwrap_or_else(|| self.settings.clone()),
            place: canary.place,
            canary: None,
            ..self.clone()
        })
    }
}
