# Independent draws with replacement. On an Adaline this is the LMS algorithm.
name: replacement
