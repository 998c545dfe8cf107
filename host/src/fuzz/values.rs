//! The quantity and taint parsers.

use super::oracle::Reach;
use crate::model::quantity::Quantity;
use crate::model::types::Taint;

/// What parses prints as text that parses to the same, and an amount agrees with floating point.
pub fn values(input: &[u8]) -> Reach {
    let Ok(text) = std::str::from_utf8(input) else { return Reach::Refused };
    let mut reach = Reach::Refused;
    if let Ok(quantity) = text.parse::<Quantity>() {
        assert_eq!(quantity.to_string().parse(), Ok(quantity));
        assert!(quantity.plus_percent(u32::MAX).ceil() * u64::MAX + quantity >= quantity);
        if let Some(float) = text.parse::<f64>().ok().filter(|float| *float < 1e9) {
            assert!((quantity.millis() as f64 - float * 1000.0).abs() <= 1.001);
        }
        reach = Reach::Checked;
    }
    if let Ok(taint) = text.parse::<Taint>() {
        let toleration = taint.toleration();
        assert_eq!(toleration.check(), Ok(()));
        assert!(toleration.tolerates(&taint));
        assert_eq!(taint.to_string().parse(), Ok(taint));
        reach = Reach::Checked;
    }
    reach
}
