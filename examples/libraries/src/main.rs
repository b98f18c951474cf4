use std::ffi::CStr;

mod scores {
    include!(concat!(env!("OUT_DIR"), "/cudagen/scores.rs"));
}

/// The safe face of the C function: slices in, a `Result` out.
fn sorted_scores(matrix: &[f32], weights: &[f32]) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
    let rows = matrix.len().checked_div(weights.len()).ok_or("there are no weights")?;
    let mut scores = vec![0.0; rows];
    let mut message = [0; 256];
    let rows = rows.try_into()?;
    let columns = weights.len().try_into()?;
    let out = scores.as_mut_ptr();
    // SAFETY: each buffer holds as many elements as the function is told, and it ends the message with a zero.
    unsafe {
        if scores::sorted_scores(
            matrix.as_ptr(),
            weights.as_ptr(),
            rows,
            columns,
            out,
            message.as_mut_ptr(),
            message.len(),
        ) {
            return Ok(scores);
        }
        Err(CStr::from_ptr(message.as_ptr()).to_string_lossy().into())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Small whole numbers, whose sums are exact in any order.
    let matrix: Vec<f32> = (0..5000 * 64).map(|i| (i * 31 % 97) as f32).collect();
    let weights: Vec<f32> = (0..64).map(|i| (i % 9) as f32 - 4.0).collect();
    let score = |row: &[f32]| row.iter().zip(&weights).map(|(a, x)| a * x).sum();
    let mut expected: Vec<f32> = matrix.chunks(weights.len()).map(score).collect();
    expected.sort_by(f32::total_cmp);

    if sorted_scores(&matrix, &weights)? != expected {
        return Err("the GPU and the CPU disagree".into());
    }
    println!("cuBLAS and Thrust: all {} results match the CPU", expected.len());
    Ok(())
}
