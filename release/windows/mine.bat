@echo off
rem Put in your pool, address and chain, and double-click this. "equihash chains" lists the chains.
rem A batch file needs each percent sign written twice.
set "POOL=stratum+tcp://HOST:PORT"
set "WALLET=ADDRESS.rig1"
set "CHAIN=ycash"

if "%POOL%"=="stratum+tcp://HOST:PORT" goto unedited
if "%WALLET%"=="ADDRESS.rig1" goto unedited
"%~dp0equihash.exe" mine "%POOL%" --user "%WALLET%" --chain "%CHAIN%" --device all %*
pause
goto :eof

:unedited
echo error: first edit mine.bat, and put in your pool and your wallet's address
pause
exit /b 2
