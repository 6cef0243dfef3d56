// exp(x) = 2^(n - 1) * 2 exp(r), where n is whole and |r| <= ln(2) / 2. Unlike 2^n, the first factor
// is finite wherever the result is. Results too small to be normal are held at a tiny normal number.
llvm.func internal @{{name}}(%x: {{floats}}) -> {{floats}} attributes {always_inline} {
  // Callers have negated x, so working with -x and -r throughout spares an operation.
  %minus_x = arith.negf %x : {{floats}}
  %most = arith.constant dense<{{minus_lowest}}> : {{floats}}
  %least = arith.constant dense<{{minus_highest}}> : {{floats}}
  %too_high = arith.cmpf ogt, %minus_x, %most : {{floats}}
  %lowered = arith.select %too_high, %most, %minus_x : {{flags}}, {{floats}}
  %too_low = arith.cmpf olt, %lowered, %least : {{floats}}
  %minus_clamped = arith.select %too_low, %least, %lowered : {{flags}}, {{floats}}

  // Adding the shifter rounds to a whole number, and leaves the biased n - 1 in the lowest bits.
  %minus_log2_e = arith.constant dense<{{minus_log2_e}}> : {{floats}}
  %shifter = arith.constant dense<{{shifter}}> : {{floats}}
  %mantissa_bits = arith.constant dense<{{mantissa_bits}}> : {{integers}}
  %shifted = llvm.intr.fmuladd(%minus_clamped, %minus_log2_e, %shifter) : {{three_to_one}}
  %n = arith.subf %shifted, %shifter : {{floats}}
  %shifted_bits = arith.bitcast %shifted : {{floats}} to {{integers}}
  %scale_bits = arith.shli %shifted_bits, %mantissa_bits : {{integers}}
  %scale = arith.bitcast %scale_bits : {{integers}} to {{floats}}

  %ln2_high = arith.constant dense<{{ln2_high}}> : {{floats}}
  %ln2_low = arith.constant dense<{{ln2_low}}> : {{floats}}
  %rough = llvm.intr.fmuladd(%n, %ln2_high, %minus_clamped) : {{three_to_one}}
  %minus_r = llvm.intr.fmuladd(%n, %ln2_low, %rough) : {{three_to_one}}

  // A polynomial, by Horner's rule.
  %p{{degree}} = arith.constant dense<{{highest_coefficient}}> : {{floats}}
{{#terms}}
  %c{{power}} = arith.constant dense<{{coefficient}}> : {{floats}}
  %p{{power}} = llvm.intr.fmuladd(%p{{previous}}, %minus_r, %c{{power}}) : {{three_to_one}}
{{/terms}}
  // This product is exact, so an addition may take it in.
  %result = arith.mulf %p0, %scale fastmath<contract> : {{floats}}
  llvm.return %result : {{floats}}
}
