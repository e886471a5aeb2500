//! Turns keys into controls.

use std::collections::HashSet;

use winit::keyboard::KeyCode;

use crate::game::Controls;

#[derive(Default)]
pub struct Keyboard {
    held: HashSet<KeyCode>,
    /// The keys pressed since the last input, so that a tap shorter than a tick still counts.
    tapped: HashSet<KeyCode>,
}

impl Keyboard {
    pub fn press(&mut self, key: KeyCode) {
        self.held.insert(key);
        self.tapped.insert(key);
    }

    pub fn release(&mut self, key: KeyCode) {
        self.held.remove(&key);
    }

    pub fn take_controls(&mut self) -> Controls {
        use KeyCode::*;
        let tapped = std::mem::take(&mut self.tapped);
        let any = |keys: &[KeyCode]| keys.iter().any(|key| self.held.contains(key) || tapped.contains(key));
        Controls {
            turn: i8::from(any(&[ArrowRight, KeyD])) - i8::from(any(&[ArrowLeft, KeyA])),
            thrust: any(&[ArrowUp, KeyW]),
            fire: any(&[Space]),
            dash: any(&[ArrowDown, KeyS]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tap_counts_once_and_a_held_key_until_it_is_released() {
        let mut keyboard = Keyboard::default();
        keyboard.press(KeyCode::Space);
        keyboard.release(KeyCode::Space);
        keyboard.press(KeyCode::KeyA);
        let taken = [(); 2].map(|()| keyboard.take_controls()).map(|controls| (controls.fire, controls.turn));
        assert_eq!(taken, [(true, -1), (false, -1)]);
    }
}
