// Rounds f32 to the nearest integer of a narrow type, ties to even, and leaves it in the lowest bits
// of each lane. It saturates, and a NaN becomes zero.
llvm.func internal @{{name}}(%x: {{floats}}) -> {{integers}} attributes {always_inline} {
  %zero = arith.constant dense<0.0> : {{floats}}
  %lowest = arith.constant dense<{{lowest}}> : {{floats}}
  %highest = arith.constant dense<{{highest}}> : {{floats}}
  %is_number = arith.cmpf ord, %x, %x : {{floats}}
  %number = arith.select %is_number, %x, %zero : {{flags}}, {{floats}}
  %above = arith.cmpf ogt, %number, %lowest : {{floats}}
  %raised = arith.select %above, %number, %lowest : {{flags}}, {{floats}}
  %below = arith.cmpf olt, %raised, %highest : {{floats}}
  %clamped = arith.select %below, %raised, %highest : {{flags}}, {{floats}}
  // Near 1.5 * 2^23, neighbouring floats are one apart, so the addition does the rounding.
  %shifter = arith.constant dense<12582912.0> : {{floats}}
  %shifted = arith.addf %clamped, %shifter : {{floats}}
  %code = arith.bitcast %shifted : {{floats}} to {{integers}}
  llvm.return %code : {{integers}}
}
