//! The rows of KEM keys.

use super::keys::KeyAlgorithm;

rows! { KeyAlgorithm, ROWS;
}
