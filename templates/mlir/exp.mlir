// exp(x) = 2^(n - 1) * 2 exp(r), where n is whole and |r| <= ln(2) / 2. Unlike 2^n, the first factor
// is finite wherever the result is. Results too small to be normal are held at a tiny normal number.
llvm.func internal @{{name}}(%x: {{floats}}) -> {{floats}} attributes {always_inline} {
  %lowest = arith.constant dense<{{lowest}}> : {{floats}}
  %highest = arith.constant dense<{{highest}}> : {{floats}}
  %too_low = arith.cmpf olt, %x, %lowest : {{floats}}
  %raised = arith.select %too_low, %lowest, %x : {{flags}}, {{floats}}
  %too_high = arith.cmpf ogt, %raised, %highest : {{floats}}
  %clamped = arith.select %too_high, %highest, %raised : {{flags}}, {{floats}}

  // Adding the shifter rounds to a whole number, and leaves the biased n - 1 in the lowest bits.
  %log2_e = arith.constant dense<{{log2_e}}> : {{floats}}
  %shifter = arith.constant dense<{{shifter}}> : {{floats}}
  %mantissa_bits = arith.constant dense<{{mantissa_bits}}> : {{integers}}
  %shifted = llvm.intr.fmuladd(%clamped, %log2_e, %shifter) : {{three_to_one}}
  %n = arith.subf %shifted, %shifter : {{floats}}
  %shifted_bits = arith.bitcast %shifted : {{floats}} to {{integers}}
  %scale_bits = arith.shli %shifted_bits, %mantissa_bits : {{integers}}
  %scale = arith.bitcast %scale_bits : {{integers}} to {{floats}}

  %minus_ln2_high = arith.constant dense<{{minus_ln2_high}}> : {{floats}}
  %minus_ln2_low = arith.constant dense<{{minus_ln2_low}}> : {{floats}}
  %rough_r = llvm.intr.fmuladd(%n, %minus_ln2_high, %clamped) : {{three_to_one}}
  %r = llvm.intr.fmuladd(%n, %minus_ln2_low, %rough_r) : {{three_to_one}}

  // The Taylor series, by Horner's rule.
  %p{{degree}} = arith.constant dense<{{highest_coefficient}}> : {{floats}}
{{#terms}}
  %c{{power}} = arith.constant dense<{{coefficient}}> : {{floats}}
  %p{{power}} = llvm.intr.fmuladd(%p{{previous}}, %r, %c{{power}}) : {{three_to_one}}
{{/terms}}
  %result = arith.mulf %p0, %scale : {{floats}}
  llvm.return %result : {{floats}}
}
