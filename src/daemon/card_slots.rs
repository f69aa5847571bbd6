//! Which GPU has which worker numbers, and so which work files, as cards are added or go missing.

use std::path::Path;
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};

use super::ipc::Failure;
use crate::device::{Card, Selection, Survey};
use crate::store::{disk_retry, durable};
use crate::worktodo::{Result, at};

const FILE_NAME: &str = ".mersennary.cards";

/// The stored form of `.mersennary.cards`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct CardSlots {
    /// The device options (`--device` and its filters) that chose these cards. If the daemon starts
    /// with different options, it chooses the cards again.
    chosen_by: String,
    /// The cards, in the order of their worker numbers. A card that is removed leaves `None`, so
    /// that the other cards keep their numbers.
    places: Vec<Option<Card>>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct CardSlot {
    pub(super) place: u32,
    /// `None` if no device was asked for and none could be chosen.
    pub(super) card: Option<Card>,
    pub(super) is_missing: bool,
}

impl CardSlots {
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let Some(bytes) = durable::if_there(fs::read(&path)).map_err(at(&path))? else {
            return Ok(Self::default());
        };
        serde_json::from_slice(&bytes).map_err(io::Error::from).map_err(at(&path))
    }

    /// Writes the file. If the write fails, a background thread retries it while the work begins.
    pub(super) fn store(self, folder: &Path) {
        let path = folder.join(FILE_NAME);
        let text = serde_json::to_string_pretty(&self).expect("it has only text keys") + "\n";
        if durable::replace(&path, text.as_bytes()).is_err() {
            thread::spawn(move || {
                let write = || durable::replace(&path, text.as_bytes());
                if let Err(error) = disk_retry::retry(path.display(), || false, write) {
                    log::warn!("cannot write {}: {error}", path.display());
                }
            });
        }
    }

    /// Gives each card its place, the index that fixes its worker numbers. With `replace_missing`,
    /// new cards take the places of missing ones.
    pub(super) fn assign(
        &mut self,
        selection: &Selection,
        survey: Survey,
        replace_missing: bool,
    ) -> std::result::Result<Vec<CardSlot>, Failure> {
        let Survey { present, chosen } = survey;
        let refusal = |cause| Failure { cause, status: None, is_lasting: true };
        if !selection.is_of_several() {
            return match chosen {
                Ok(mut cards) => {
                    let place = self.place_of(&cards[0]).unwrap_or(0) as u32;
                    Ok(vec![CardSlot { place, card: Some(cards.remove(0)), is_missing: false }])
                }
                // The user asked for no particular device, so a worker starts without one. It can
                // run small exponents, and explains what is missing when it meets a large one.
                Err(_) if *selection == Selection::default() => Ok(vec![CardSlot::default()]),
                Err(cause) => Err(refusal(cause)),
            };
        }

        if replace_missing || self.chosen_by != selection.as_options() {
            let chosen = chosen.map_err(refusal)?;
            for place in &mut self.places {
                place.take_if(|card| !chosen.iter().any(|chosen| chosen.is(card)));
            }
            self.admit(chosen, selection);
            self.chosen_by = selection.as_options();
        } else if selection.is_of_all() {
            self.admit(chosen.unwrap_or_default(), selection);
        }
        let slot = |(place, known): (u32, &Option<Card>)| {
            let known = known.as_ref()?;
            let found = known.find_among(&present);
            let card = Some(found.map_or(known, |position| &present[position]).clone());
            Some(CardSlot { place, card, is_missing: found.is_none() })
        };
        Ok((0..).zip(&self.places).filter_map(slot).collect())
    }

    /// Adds the chosen cards to `places`. With `--device all`, a new card is added only if no
    /// stored or new card has a better [`Card::class`] (discrete, then integrated, then CPU). So a
    /// rig that has lost its discrete cards does not fall back to the CPU or an integrated GPU.
    fn admit(&mut self, chosen: Vec<Card>, selection: &Selection) {
        // Known cards are updated first, since their stored `Card::class` may be out of date.
        let (known, new): (Vec<_>, Vec<_>) =
            chosen.into_iter().partition(|card| self.place_of(card).is_some());
        known.into_iter().for_each(|card| self.place(card));
        let best = self.places.iter().flatten().chain(&new).map(Card::class).min();
        for card in new {
            if !selection.is_of_all() || Some(card.class()) == best {
                self.place(card);
            } else if card.is_integrated {
                log::info!("{card} is left out: it is integrated, and the rig has discrete cards");
            }
        }
    }

    fn place(&mut self, card: Card) {
        match self.place_of(&card).or_else(|| self.places.iter().position(Option::is_none)) {
            Some(place) => self.places[place] = Some(card),
            None => self.places.push(Some(card)),
        }
    }

    fn place_of(&self, card: &Card) -> Option<usize> {
        self.places.iter().position(|known| known.as_ref().is_some_and(|known| known.is(card)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates successive starts of the daemon. Each tuple holds `--device`, the cards present,
    /// the cards chosen, `--replace-missing` and the expected slots. A card is one letter, "c" is a
    /// CPU, and the slot "1b?" means that card b is missing from place 1.
    fn assert_slots(starts: &[(&str, &str, &str, bool, &str)]) {
        let mut card_slots = CardSlots::default();
        let card = |id: char| Card { uuid: Some(id.into()), is_cpu: id == 'c', ..Card::default() };
        let cards = |ids: &str| ids.chars().map(card).collect();
        let text = |CardSlot { place, card, is_missing }| {
            format!("{place}{}{}", card.unwrap().uuid.unwrap(), if is_missing { "?" } else { "" })
        };
        for &(device, present, chosen, replace, expected) in starts {
            let selection = Selection { device: Some(device.into()), ..Selection::default() };
            let survey = Survey { present: cards(present), chosen: Ok(cards(chosen)) };
            let slots = card_slots.assign(&selection, survey, replace).unwrap().into_iter();
            assert_eq!(Vec::from_iter(slots.map(text)).join(" "), expected);
        }
    }

    #[test]
    fn all_takes_on_new_cards_and_keeps_the_places_of_missing_ones() {
        assert_slots(&[
            ("all", "abc", "ab", false, "0a 1b"),
            ("all", "c", "c", false, "0a? 1b?"),
            ("all", "xb", "xb", false, "0a? 1b 2x"),
            ("all", "xyb", "xyb", true, "0y 1b 2x"),
        ]);
    }

    #[test]
    fn a_list_of_indexes_means_the_cards_that_it_first_meant() {
        assert_slots(&[
            ("0,1", "abx", "ab", false, "0a 1b"),
            ("0,1", "xba", "xb", false, "0a 1b"),
            ("1,0", "xba", "bx", false, "0x 1b"),
            ("1", "xba", "b", false, "1b"),
            ("2", "xba", "a", false, "0a"),
        ]);
    }
}
