//! Which of the installed NVRTCs builds for a card.

/// What one NVRTC can do.
pub(super) struct Offer {
    /// Major and minor.
    pub version: (i32, i32),
    /// The compute capabilities that it makes machine code for, as in 90 for 9.0.
    pub architectures: Vec<usize>,
}

/// The position of the offer to use and the architecture to ask it for, or why none suits.
/// `driver` is a version as the driver numbers it.
pub(super) fn choose(
    offers: &[&Offer],
    card: usize,
    driver: i32,
) -> Result<(usize, usize), String> {
    // A driver loads the machine code of every toolkit up to its own major version, and a card
    // runs that of its own generation up to its own minor number.
    let loads = |offer: &Offer| offer.version.0 <= driver / 1000;
    let best_of = |offer: &Offer| {
        offer
            .architectures
            .iter()
            .copied()
            .filter(|each| (card / 10 * 10..=card).contains(each))
            .max()
    };
    let usable = offers.iter().enumerate().filter(|(_, offer)| loads(offer));
    let usable = usable.filter_map(|(position, offer)| Some((position, best_of(offer)?)));
    if let Some(chosen) = usable.min_by_key(|(_, architecture)| card - architecture) {
        return Ok(chosen);
    }
    let mut causes = Vec::new();
    for offer in offers {
        let (major, minor) = offer.version;
        let cause = match best_of(offer) {
            None => format!("NVRTC {major}.{minor} does not build for sm_{card}"),
            Some(_) => format!(
                "NVRTC {major}.{minor} is too new for a driver for CUDA {}.{}",
                driver / 1000,
                driver % 1000 / 10
            ),
        };
        if !causes.contains(&cause) {
            causes.push(cause);
        }
    }
    if causes.is_empty() {
        causes.push("NVRTC 11.2 or later was not found".into());
    }
    Err(format!(
        "{}: put the folder of a libnvrtc that suits the card and the driver on the library path",
        causes.join(", and ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(majors: &[i32], card: usize, driver: i32) -> Result<(i32, usize), String> {
        let offer = |major: &i32| Offer {
            version: (*major, 2),
            architectures: match major {
                11 => vec![35, 50, 52, 60, 70, 75, 80, 86],
                12 => vec![50, 52, 60, 70, 75, 80, 86, 89, 90],
                _ => vec![75, 80, 86, 89, 90, 100, 120],
            },
        };
        let offers = Vec::from_iter(majors.iter().map(offer));
        choose(&Vec::from_iter(&offers), card, driver).map(|(at, built)| (majors[at], built))
    }

    #[test]
    fn the_first_that_suits_both_card_and_driver_is_chosen() {
        assert_eq!(chosen(&[13, 12, 11], 90, 13_000), Ok((13, 90)));
        assert_eq!(chosen(&[12, 13], 90, 13_000), Ok((12, 90)));
        assert_eq!(chosen(&[13, 12, 11], 70, 13_000), Ok((12, 70)));
        assert_eq!(chosen(&[13, 12, 11], 80, 12_000), Ok((12, 80)));
        assert_eq!(chosen(&[13, 12, 11], 35, 11_040), Ok((11, 35)));
    }

    #[test]
    fn an_earlier_card_of_the_generation_is_the_second_choice() {
        assert_eq!(chosen(&[11], 89, 12_040), Ok((11, 86)));
        assert_eq!(chosen(&[11, 12], 89, 12_040), Ok((12, 89)));
    }

    #[test]
    fn a_refusal_names_each_cause() {
        let refusal = chosen(&[13, 11], 90, 12_040).unwrap_err();
        assert!(refusal.starts_with(
            "NVRTC 13.2 is too new for a driver for CUDA 12.4, and NVRTC 11.2 does not build for sm_90"
        ));
        assert!(chosen(&[13], 70, 13_000).unwrap_err().contains("does not build for sm_70"));
        assert!(chosen(&[], 70, 13_000).unwrap_err().contains("was not found"));
    }
}
