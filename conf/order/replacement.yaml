# Independent draws. On an Adaline this is LMS.
name: replacement
