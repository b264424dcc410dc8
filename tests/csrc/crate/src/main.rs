//! For each line `n,k,input,solution`, prints whether Zcash's `equihash` crate accepts it.

fn main() {
    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        let fields: Vec<&str> = line.split(',').collect();
        let (n, k) = (fields[0].parse().unwrap(), fields[1].parse().unwrap());
        let input = hex::decode(fields[2]).unwrap();
        let solution = hex::decode(fields[3]).unwrap();
        let verdict = equihash::is_valid_solution(n, k, &input, &[], &solution);
        println!("{}", verdict.is_ok());
    }
}
