# Fashion-MNIST's pictures of clothes: 60,000 training and 10,000 test images of 28×28 pixels, ten classes.
name: fashion_mnist
download: false  # true fetches the files that are missing, into data.path or else the user's cache
url: null        # a mirror to download from: the address of the folder that holds the four gzipped files
