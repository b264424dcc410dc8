//! Zcash's `equihash` crate, behind the line protocol of `equihash vectors --against`.

fn main() {
    for line in std::io::stdin().lines() {
        let case: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
        let number = |name: &str| case[name].as_u64().unwrap() as u32;
        let bytes = |name: &str| hex::decode(case[name].as_str().unwrap()).unwrap();
        let (n, k) = (number("n"), number("k"));
        if case["personalization"] != "ZcashPoW" {
            println!("skip");
        } else if equihash::is_valid_solution(n, k, &bytes("input"), &[], &bytes("solution")).is_ok() {
            println!("valid");
        } else {
            println!("invalid");
        }
    }
}
