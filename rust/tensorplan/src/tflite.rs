//! What is particular to `.tflite` files and TFLite Micro. They are opened, planned and saved like any other model:
//!
//! ```no_run
//! use tensorplan::{Bindings, Model};
//!
//! let model = Model::open("model.tflite")?;
//! let plan = model.plan(&Bindings::new(), &model.default_plan_options()?)?;
//! println!("the arena changes by {} bytes", model.tflite_report(&plan)?.arena_change_bytes);
//! model.save("planned.tflite", Some(&plan))?;
//! # Ok::<(), tensorplan::Error>(())
//! ```

pub use crate::format::tflite::{Quantization, Report, SignatureDef, Stored};
