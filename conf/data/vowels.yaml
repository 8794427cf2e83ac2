# Peterson and Barney's ten vowels, from the formants f1 and f2. data.features can also name f0 and f3.
name: vowels
